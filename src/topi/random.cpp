#include "topi/random.h"

#include <numbers>

#include "support/containers.h"
#include "support/error.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/movement.h"
#include "topi/procedure.h"
#include "topi/reduction.h"
#include "topi/scan.h"

namespace heddle::topi {
namespace {

using tir::Op;

Expr u64(uint64_t value) { return tir::int_constant(DType::u64, static_cast<int64_t>(value)); }
Expr right(const Expr& x, int count) { return apply(Op::shift_right, {x, count}); }
Expr masked(const Expr& x, int64_t mask) { return apply(Op::bit_and, {x, mask}); }
Expr flipped(const Expr& x, const Expr& bits) { return apply(Op::bit_xor, {x, bits}); }

/// The output function of SplitMix64.
Expr scrambled(Expr x) {
  x = flipped(x, right(x, 30)) * u64(0xbf58476d1ce4e5b9);
  x = flipped(x, right(x, 27)) * u64(0x94d049bb133111eb);
  return flipped(x, right(x, 31));
}

/// MT19937 keeps this many words.
constexpr int64_t twister_words = 624;

/// Replaces the oldest word of the state, and gives a variable with output number `n`.
Expr twist(Procedure& p, const Tensor& state, const Expr& n) {
  const auto word = [&](int ahead) { return state(floor_mod(n + ahead, twister_words)); };
  const Expr joined = masked(word(0), 0x80000000) + masked(word(1), 0x7fffffff);
  p.set(word(0), flipped(flipped(word(397), right(joined, 1)), masked(joined, 1) * int64_t{0x9908b0df}));
  Expr y = flipped(word(0), right(word(0), 11));
  y = flipped(y, masked(y * (1 << 7), 0x9d2c5680));
  y = flipped(y, masked(y * (1 << 15), 0xefc60000));
  return p.variable("output", flipped(y, right(y, 18)));
}

}  // namespace

Tensor hashed_draws(const Shape& shape, const Expr& seed) {
  return compute("draws", shape, [&](const Indices& i) {
    const Expr counter = cast(DType::u64, flatten_indices(i, shape)) * u64(0x9e3779b97f4a7c15);
    return cast(DType::f64, right(scrambled(counter + scrambled(cast(DType::u64, seed))), 11)) * 0x1p-53;
  });
}

Tensor twister_draws(Emitter& graph, const Shape& shape, uint32_t seed) {
  Procedure p("twister");
  const Tensor draws = p.result("draws", DType::f64, {element_count(shape)});
  const Tensor state = p.result("state", DType::u32, {twister_words});
  p.parallel({}, [&](const Indices&) {
    p.set(state(0), int64_t{seed});
    p.repeat(twister_words - 1, [&](const Expr& k) {
      p.set(state(k + 1), flipped(state(k), right(state(k), 30)) * 1812433253 + cast(DType::u32, k + 1));
    });
    p.repeat(draws.shape()[0], [&](const Expr& k) {
      const Expr high = cast(DType::f64, right(twist(p, state, k * 2), 5));
      const Expr low = cast(DType::f64, right(twist(p, state, k * 2 + 1), 6));
      p.set(draws(k), high * 0x1p-27 + low * 0x1p-53);
    });
  });
  return reshape(p.emit(graph)[0], shape);
}

Tensor to_normal(const Tensor& pairs) {
  return compute("normal", subrange(pairs.shape(), 0, pairs.rank() - 1), [&](const Indices& i) {
    const Expr radius = sqrt(log(1 - pairs(concatenate(i, {0}))) * -2);
    return radius * apply(Op::cos, {pairs(concatenate(i, {1})) * (2 * std::numbers::pi)});
  });
}

Tensor pick_classes(Emitter& graph, const Tensor& logits, const Tensor& draws) {
  require_float(logits);
  const Axis k = make_axis("k", logits.shape()[1]);
  if (k.extent == Expr(0)) fail("there are no classes to pick from: {}", describe(logits));
  const Tensor wide = cast(DType::f64, logits);
  const Tensor weights = graph.emit("weights", exp(wide - max(wide, {1}, Dims::keep)));
  const Tensor totals = graph.emit("totals", cumulative_sum(graph, weights, 1));
  // The first class that can occur and whose running total passes the draw's share.
  return reduce("pick", draws.shape(), {k}, tir::min_of(DType::i64), [&](const Indices& i) {
    const Expr passes = totals(i[0], k.var) > draws(i) * totals(i[0], k.extent - 1);
    return select(passes && weights(i[0], k.var) > 0, k.var, k.extent - 1);
  });
}

}  // namespace heddle::topi
