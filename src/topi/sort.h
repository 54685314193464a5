#pragma once

#include "topi/emitter.h"
#include "topi/reduction.h"

namespace heddle::topi {

/// An i32 or i64 that orders as `value` does. The two zeros are equal, and NaN is above every number.
Expr order_key(const Expr& value);

/// The positions of the first `count` items in ascending order, equal items in their own order. `keys` is
/// [rows..., items, width] of `order_key`s, which are compared like the letters of words. The result is
/// [rows..., count]. It takes n log n steps at most, and about n if `count` is small.
Tensor sorted_positions(Emitter& graph, const Tensor& keys, const Expr& count);

/// The positions of the `count` least or greatest elements along `axis`, the most extreme first.
Tensor top_positions(Emitter& graph, const Tensor& x, int64_t axis, const Expr& count, Extreme extreme);

}  // namespace heddle::topi
