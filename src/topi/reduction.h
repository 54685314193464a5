#pragma once

#include "topi/tensor.h"

/// Reductions over any axes, which may count from the end. With no axes, each element is reduced alone.
namespace heddle::topi {

/// Whether reduced axes stay in the result, with extent 1.
enum class Dims : uint8_t { drop, keep };

Tensor reduce_axes(const std::string& name, const Tensor& x, const Ints& axes, Dims dims,
                   const tir::Combiner& combiner);

Tensor sum(const Tensor& x, const Ints& axes, Dims dims);
Tensor product(const Tensor& x, const Ints& axes, Dims dims);
Tensor max(const Tensor& x, const Ints& axes, Dims dims);
Tensor min(const Tensor& x, const Ints& axes, Dims dims);
Tensor mean(const Tensor& x, const Ints& axes, Dims dims);
Tensor sum_of_squares(const Tensor& x, const Ints& axes, Dims dims);
Tensor l1_norm(const Tensor& x, const Ints& axes, Dims dims);
Tensor l2_norm(const Tensor& x, const Ints& axes, Dims dims);
Tensor log_sum(const Tensor& x, const Ints& axes, Dims dims);
Tensor log_sum_exp(const Tensor& x, const Ints& axes, Dims dims);

enum class Extreme : uint8_t { least, greatest };
enum class Tie : uint8_t { first, last };

/// Merges (value, position) pairs. NaN beats every number.
tir::Combiner extreme_with_position(DType dtype, Extreme extreme, Tie tie);
/// The position of the least or greatest element along `axis`.
Tensor arg_extreme(const Tensor& x, int64_t axis, Dims dims, Extreme extreme, Tie tie);

}  // namespace heddle::topi
