#include "topi/attention.h"

#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/assumptions.h"
#include "topi/elementwise.h"
#include "topi/movement.h"

namespace heddle::topi {
namespace {

/// The mask as numbers to add, with one for every key.
Tensor additive_mask(const Tensor& given, const Tensor& scores) {
  require_rank_at_least(given, 1);
  const Expr masked = tir::lowest(scores.dtype());
  const Tensor numbers = map("bias", given, [&](const Expr& element) {
    return element->dtype == DType::boolean ? select(element, 0, masked) : cast(scores.dtype(), element);
  });
  const Expr& keys = scores.shape().back();
  require_broadcasts_to(given, replaced(scores.shape(), 3, min(given.shape().back(), keys)));
  std::vector<Padding> padding(given.rank());
  padding.back().end = simplify(keys - given.shape().back());
  return pad(numbers, padding, masked);
}

}  // namespace

Tensor split_heads(const Tensor& x, int64_t heads) {
  require_rank(x, 3);
  const Shape& shape = x.shape();
  if (heads < 1 || !may_agree(floor_mod(shape[2], heads), 0))
    fail("cannot divide the last axis into {} heads: {}", heads, describe(x));
  return transpose(reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)}), {0, 2, 1, 3});
}

Tensor join_heads(const Tensor& x) {
  require_rank(x, 4);
  const Shape& shape = x.shape();
  return reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Tensor mask_scores(const Tensor& scores, const AttentionMask& mask) {
  require_rank(scores, 4);
  if (mask.key_counts) require_shape(*mask.key_counts, {scores.shape()[0]});
  Tensor biased = mask.given ? scores + additive_mask(*mask.given, scores) : scores;
  if (!mask.key_counts && !mask.reach_behind && !mask.reach_ahead) return biased;
  return compute("mask", scores.shape(), [&](const Indices& i) {
    const Expr& key = i[3];
    Expr query = mask.first_query + i[2];
    Expr attends = tir::boolean(true);
    if (mask.key_counts) {
      const Expr count = cast(DType::i64, (*mask.key_counts)(i[0]));
      query = count - scores.shape()[2] + i[2];
      attends = key < count;
    }
    if (mask.reach_behind) attends = attends && query - key <= *mask.reach_behind;
    if (mask.reach_ahead) attends = attends && key - query <= *mask.reach_ahead;
    return select(attends, biased(i), tir::lowest(scores.dtype()));
  });
}

Tensor rotary_embedding(const Tensor& heads, const Tensor& cosines, const Tensor& sines, Pairing pairing) {
  require_rank(heads, 4);
  require_rank(cosines, 3);
  require_float(heads);
  require_same_dtype({heads, cosines, sines});
  const Expr& half = cosines.shape()[2];
  require_broadcasts_to(cosines, {heads.shape()[0], heads.shape()[2], half});
  require_shape(sines, cosines.shape());
  const Expr rotated = half * 2;
  const Expr& size = heads.shape()[3];
  if (!may_hold(rotated <= size)) fail("there are too many angles: {}", describe({heads, cosines}));

  return compute("rotate", heads.shape(), [&](const Indices& i) {
    const bool by_halves = pairing == Pairing::halves;
    const Expr pair = by_halves ? floor_mod(i[3], half) : floor_div(i[3], 2);
    const Expr first = by_halves ? pair : pair * 2;
    const Expr real = widen(heads(replaced(i, 3, first)));
    const Expr imaginary = widen(heads(replaced(i, 3, first + (by_halves ? half : 1))));
    const Expr cosine = widen(broadcast_load(cosines, {i[0], i[2], pair}));
    const Expr sine = widen(broadcast_load(sines, {i[0], i[2], pair}));
    const Expr is_real = by_halves ? i[3] < half : eq(floor_mod(i[3], 2), 0);
    const Expr turned = cast(
        heads.dtype(), select(is_real, real * cosine - imaginary * sine, real * sine + imaginary * cosine));
    return is_same_extent(rotated, size) ? turned : if_then_else(i[3] < rotated, turned, heads(i));
  });
}

}  // namespace heddle::topi
