#pragma once

#include "topi/tensor.h"

/// Tensors whose elements follow from their positions.
namespace heddle::topi {

Tensor full(const Shape& shape, const Expr& value);
/// A vector of i64 that may hold symbolic extents.
Tensor vector_of(const std::vector<Expr>& elements);
/// How many steps lead from `start` up to but not including `limit`. All are of one type.
Expr step_count(const Expr& start, const Expr& limit, const Expr& step);
Tensor arange(const Expr& start, const Expr& step, const Expr& count);
/// Ones on the diagonal `offset` places above the main one.
Tensor eye(DType dtype, const Shape& shape, int64_t offset);

enum class Triangle : uint8_t { lower, upper };
/// Keeps the diagonal `offset` places above the main one and one side of it, in the last two axes.
Tensor triangle(const Tensor& x, Triangle side, const Expr& offset);

/// Adds an axis of `depth` that has `values[1]` at each index and `values[0]` elsewhere.
Tensor one_hot(const Tensor& indices, const Expr& depth, const Tensor& values, int64_t axis);

}  // namespace heddle::topi
