#pragma once

#include "tir/stmt.h"

/// Forward and reverse mode on whole kernels. Each active buffer gets a shadow of the same shape, which holds
/// its tangents or adjoints. The results are procedures with the same symbolic extents, so they compose.
namespace heddle::tir {

struct Differentiation {
  std::vector<size_t> wrt;  ///< Positions among the inputs.
  std::vector<size_t> of;   ///< Positions among the outputs.
  /// Whether the function's own outputs come first among the results. If so, `of` must name every float one.
  bool keeps_outputs = false;
};

/// Takes the inputs and then a cotangent for each of `of`, and gives a gradient for each of `wrt`.
Func vjp(const Func& func, const Differentiation& what);

/// Takes the inputs and then a tangent for each of `wrt`, and gives a tangent for each of `of`.
Func jvp(const Func& func, const Differentiation& what);

}  // namespace heddle::tir
