#pragma once

#include "topi/emitter.h"

/// Writes at places that depend on data. A definition can only say where an element comes from, so a scatter
/// first finds what each place receives, in work that is linear in the places and the updates.
namespace heddle::topi {

/// How updates meet the element that is there. With `replace`, the last one stays. The mean of integers is
/// rounded down.
enum class Merge : uint8_t { replace, add, multiply, max, min, mean };

/// The counterparts of `gather_elements` and `gather_nd`.
Tensor scatter_elements(Emitter& graph, const Tensor& x, const Tensor& indices, const Tensor& updates,
                        int64_t axis, Merge merge);
Tensor scatter_nd(Emitter& graph, const Tensor& x, const Tensor& indices, const Tensor& updates, Merge merge);

/// Zeros of that shape, with each element of `x` at the row-major position that `positions` gives for it.
Tensor place(Emitter& graph, const Tensor& x, const Tensor& positions, const Shape& shape);

/// Whether a write that passes the end of the axis goes on at its start, or fails the run.
enum class Overrun : uint8_t { fails, wraps };
/// Overwrites a stretch of `axis` with `update`, from one start for each index of axis 0, or from 0.
Tensor overwrite(const Tensor& x, const Tensor& update, const OptionalTensor& starts, int64_t axis,
                 Overrun overrun);

}  // namespace heddle::topi
