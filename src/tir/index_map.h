#pragma once

#include <functional>

#include "tir/stmt.h"

namespace heddle::tir {

/// A function from indices to indices. As a layout, it says where each logical element is stored:
/// `(i, j) -> (j // 16, i, j % 16)` keeps a matrix as panels of 16 columns.
struct IndexMap {
  std::vector<Var> from;
  Indices to;

  Indices operator()(const Indices& indices) const;
  /// The smallest shape that holds every element of `shape` once it is mapped.
  Shape map_shape(const Shape& shape) const;
};

/// Index maps that apply one after another, each to the shape that the last one gave. None means row-major.
using Layout = std::vector<IndexMap>;

IndexMap make_index_map(int rank, const std::function<Indices(const Indices&)>& function);
/// Stores axis `order[0]` outermost, and so on.
IndexMap permutation_map(const std::vector<int>& order);

/// Permutes the chunks within each row, so that the same chunk of neighbouring rows lies in different banks
/// of a GPU's shared memory. The last two axes are rows and columns, and `row_length` is the columns in one
/// tile:
/// `(r, c) -> (r, c // 32, (c // 8 % 4) ^ (r // 2 % 4), c % 8)` for tiles of 32 halves.
IndexMap swizzle_map(int rank, int64_t row_length, DType dtype, int64_t chunk_bytes = 16);

struct Inverse {
  Indices values;  ///< For each axis, in terms of the point.
  Expr exists;     ///< Whether any values of the axes reach the point.
};

/// Solves `indices(axes) == point`, where `point` is an element of `shape`. Succeeds when the indices stay
/// inside the shape and provably never name an element twice: each is a sum of digits of the axes, and each
/// digit is used once. Such a sum may be xored with digits that the other indices hold.
std::optional<Inverse> invert(std::span<const Axis> axes, const Indices& indices, const Shape& shape,
                              const Indices& point);

/// A function that copies an array into a layout. Any padding is filled with zeros.
Func make_packing(DType dtype, const Shape& shape, const Layout& layout);

}  // namespace heddle::tir
