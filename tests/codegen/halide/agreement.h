#pragma once

#include <gtest/gtest.h>

#include "codegen/halide/bridge.h"
#include "tir/arrays.h"
#include "tir/compute.h"

namespace heddle::codegen::halide {

/// Expects Halide to compute what the interpreter does.
inline void expect_agreement(const tir::Func& func, const std::vector<Array>& inputs,
                             const std::vector<int64_t>& dims = {}, double tolerance = 0,
                             const Options& options = {}) {
  const std::vector<Array> expected = interpret(func, inputs, dims);
  const std::vector<Array> actual = run(func, inputs, dims, options);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].shape(), expected[i].shape());
    EXPECT_EQ(tir::difference({actual[i]}, {expected[i]}, tolerance), "") << "in " << func.outputs[i].name();
  }
}

}  // namespace heddle::codegen::halide
