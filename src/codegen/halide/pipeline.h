#pragma once

#include <Halide.h>

#include "codegen/halide/bridge.h"

namespace heddle::codegen::halide {

/// A definition in Halide, with a Func for each stage and no schedule. Halide lists axes innermost first.
struct Pipeline {
  std::vector<Halide::Param<int32_t>> dims;
  std::vector<Halide::ImageParam> inputs;
  std::vector<Halide::Func> stages;
  Halide::Pipeline whole;
};

Pipeline export_pipeline(const tir::Func& func, const Options& options);

/// The buffer's axes in Halide's order.
std::vector<int> innermost_first(const tir::Buffer& buffer, const Options& options);

}  // namespace heddle::codegen::halide
