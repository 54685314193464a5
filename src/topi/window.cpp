#include "topi/window.h"

#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/printer.h"
#include "topi/assumptions.h"
#include "topi/movement.h"

namespace heddle::topi {
namespace {

/// One that only may be is checked in each run.
bool is_below(const Expr& value, int limit) { return !may_hold(value >= limit); }

Expr position_count(const WindowAxis& axis, const Expr& extent, Rounding rounding) {
  const Expr room = extent + axis.pad_begin + axis.pad_end - axis.span();
  if (rounding == Rounding::floor) return simplify(floor_div(room, axis.stride) + 1);
  return simplify(min(ceil_div(room, axis.stride) + 1, ceil_div(extent + axis.pad_begin, axis.stride)));
}

}  // namespace

void split_padding(WindowAxis& axis, const Expr& total, OddSide odd_side) {
  const Expr half = floor_div(total, 2);
  axis.pad_begin = simplify(odd_side == OddSide::end ? half : total - half);
  axis.pad_end = simplify(total - axis.pad_begin);
}

Window with_same_padding(Window window, const Tensor& x, OddSide odd_side) {
  require_window_for(x, window);
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Expr& extent = x.shape()[2 + i];
    const Expr covered = (ceil_div(extent, axis.stride) - 1) * axis.stride + axis.span();
    split_padding(axis, max(covered - extent, 0), odd_side);
  }
  return window;
}

void require_window_for(const Tensor& x, const Window& window) {
  require_rank(x, static_cast<int>(window.size()) + 2);
  for (const WindowAxis& axis : window) {
    if (is_below(axis.size, 1) || axis.stride < 1 || axis.dilation < 1) {
      fail("kernel size {}, stride {} and dilation {} must all be positive", to_text(axis.size), axis.stride,
           axis.dilation);
    }
  }
}

SlidingWindow::SlidingWindow(const Tensor& x, Window window, const Expr& fill, Rounding rounding)
    : window_(std::move(window)) {
  require_window_for(x, window_);
  std::vector<Padding> padding(2);
  for (size_t i = 0; i < window_.size(); ++i) {
    const WindowAxis& axis = window_[i];
    const Expr& extent = x.shape()[2 + i];
    if (is_below(axis.pad_begin, 0) || is_below(axis.pad_end, 0)) fail("pads must not be negative");
    const Expr count = position_count(axis, extent, rounding);
    if (is_below(count, 1)) {
      fail("a window that spans {} does not fit axis {}, even with its padding: {}", to_text(axis.span()),
           2 + i, describe(x));
    }
    positions_.push_back(count);
    taps_.push_back(make_axis(fmt::format("k{}", i), axis.size));
    const Expr overhang = (count - 1) * axis.stride + axis.span() - axis.pad_begin - extent;
    padding.push_back(
        {axis.pad_begin, rounding == Rounding::floor ? axis.pad_end : simplify(max(overhang, axis.pad_end))});
  }
  padded_ = pad(x, padding, fill);
}

Expr SlidingWindow::load(const Expr& batch, const Expr& channel, const Indices& position) const {
  Indices indices = {batch, channel};
  for (size_t axis = 0; axis < window_.size(); ++axis) indices.push_back(padded_index(position, axis));
  return padded_(indices);
}

Indices SlidingWindow::source(const Indices& position) const {
  Indices indices;
  for (size_t axis = 0; axis < window_.size(); ++axis)
    indices.push_back(padded_index(position, axis) - window_[axis].pad_begin);
  return indices;
}

Expr SlidingWindow::padded_index(const Indices& position, size_t axis) const {
  return position[axis] * window_[axis].stride + taps_[axis].var * window_[axis].dilation;
}

}  // namespace heddle::topi
