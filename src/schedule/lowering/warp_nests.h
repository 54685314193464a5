#pragma once

#include "schedule/warps.h"

/// Pieces of the loop nests around a warp's calls.
namespace heddle::schedule {

inline tir::For loop_over(const std::string& name, int64_t extent,
                          tir::LoopKind kind = tir::LoopKind::unrolled) {
  return {.var = tir::make_var(name), .extent = extent, .kind = kind};
}

inline tir::For lanes_of(const std::string& name, const tir::Distribution& distribution) {
  tir::For loop = loop_over(name, distribution.lanes, tir::LoopKind::thread_digit);
  loop.digit_stride = distribution.stride;
  return loop;
}

/// `body` inside empty loops, outermost first.
inline tir::Stmt inside(std::vector<tir::For> loops, tir::Body body) {
  for (; !loops.empty(); loops.pop_back()) {
    loops.back().body = std::move(body);
    body = {std::move(loops.back())};
  }
  return std::move(body[0]);
}

/// `count` neighbouring elements of a flat buffer.
inline tir::Expr run_of(const tir::Buffer& buffer, const tir::Expr& first, int64_t count) {
  return buffer(count == 1 ? first : ramp(first, 1, static_cast<int>(count)));
}

}  // namespace heddle::schedule
