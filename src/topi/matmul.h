#pragma once

#include "topi/tensor.h"

namespace heddle::topi {

/// NumPy's matmul: leading axes broadcast, and a vector operand loses its axis.
Tensor matmul(const Tensor& a, const Tensor& b);
/// The same for integers of any two types, summed as i32.
Tensor integer_matmul(const Tensor& a, const Tensor& b);

struct Gemm {
  bool transpose_a = false;
  bool transpose_b = false;
  double alpha = 1;
  double beta = 1;
};

/// `alpha * a @ b + beta * c` for a matrix `b`, where `c` broadcasts. Transposing swaps the last two axes.
Tensor gemm(const Tensor& a, const Tensor& b, const OptionalTensor& c, const Gemm& options);

/// Multiplies each row of `x` [rows, k] by the matrices of `weights` [groups, k, n] that `choices`
/// [rows, choices] names for it, and adds their rows of `bias` [groups, n]. Gives [rows, choices, n].
Tensor grouped_matmul(const Tensor& x, const Tensor& weights, const Tensor& choices,
                      const OptionalTensor& bias);

}  // namespace heddle::topi
