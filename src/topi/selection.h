#pragma once

#include "topi/emitter.h"

/// Operators whose result has a size that depends on data.
namespace heddle::topi {

/// The row-major positions at which `mask` is true, in order.
Tensor true_positions(Emitter& graph, const Tensor& mask);
/// [rank, count]: the indices of the elements that are not 0.
Tensor nonzero(Emitter& graph, const Tensor& x);
/// The slices along `axis` for which the vector `keep` is true.
Tensor compress(Emitter& graph, const Tensor& x, const Tensor& keep, int64_t axis);

struct Unique {
  Tensor values;
  Tensor first_positions;  ///< Where each of `values` first occurs.
  Tensor inverse;          ///< Which of `values` each slice is.
  Tensor counts;
};
enum class UniqueOrder : uint8_t { ascending, first_occurrence };
/// The distinct slices along `axis`. All NaNs count as one value.
Unique unique(Emitter& graph, const Tensor& x, int64_t axis, UniqueOrder order);

}  // namespace heddle::topi
