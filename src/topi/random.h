#pragma once

#include "topi/emitter.h"

/// Random draws. They are functions of a seed and a position, so each run of a module repeats them.
namespace heddle::topi {

/// Uniform f64 in [0, 1): a hash of the integer `seed` and the position, which fuses like any index math.
Tensor hashed_draws(const Shape& shape, const Expr& seed);
/// The same from a Mersenne twister, as NumPy's `RandomState(seed)` gives them. They are made one by one.
Tensor twister_draws(Emitter& graph, const Shape& shape, uint32_t seed);

/// Standard normal draws from pairs of uniform ones, which lie along the last axis.
Tensor to_normal(const Tensor& pairs);
/// The class that each of `draws` [batch, samples] picks, given `logits` [batch, classes].
Tensor pick_classes(Emitter& graph, const Tensor& logits, const Tensor& draws);

}  // namespace heddle::topi
