#pragma once

#include <functional>

#include "topi/tensor.h"

namespace heddle::topi {

/// Attention as one definition, `softmax(score(queries * keys)) * values`, in the form that lets a schedule
/// `roll` it. The operands have the same leading axes.
struct SoftmaxProduct {
  Tensor queries;  ///< [..., rows, depth]
  Tensor keys;     ///< [..., keys, depth], of the same type.
  Tensor values;   ///< [..., keys, width]. The weights are rounded to their type.
  /// From one product of a query and a key, and its indices.
  std::function<Expr(const Expr&, const Indices&)> score;
  double sharpness = 1;      ///< A positive factor of every score.
  bool in_base_two = false;  ///< Whether the weights are powers of 2 rather than of e. They are the same.
  bool empty_rows_are_zero = false;  ///< If not, a row whose scores are all minus infinity gives NaN.
  bool nan_weights_are_zero = false;
};

/// [..., rows, width], in the working type of the values.
Tensor softmax_product(const SoftmaxProduct& operands);

}  // namespace heddle::topi
