#include "topi/packing.h"

#include <bit>

#include "support/dtype.h"
#include "support/error.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/printer.h"

namespace heddle::topi {
namespace {

using tir::Op;

/// What each digit of a group is worth, and last the number of different groups.
Ints place_values(const Packing& packing) {
  if (packing.radix < 2 || packing.radix > 256 || packing.group_size < 1)
    fail("cannot pack groups of {} codes in radix {}", packing.group_size, packing.radix);
  Ints values = {1};
  while (std::ssize(values) <= packing.group_size) {
    if (values.back() > INT64_MAX / packing.radix)
      fail("{} codes in radix {} do not fit 63 bits", packing.group_size, packing.radix);
    values.push_back(values.back() * packing.radix);
  }
  return values;
}

int64_t group_bits(const Packing& packing) {
  return static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(place_values(packing).back() - 1)));
}

int64_t word_bits(DType word) {
  if (word != DType::u8 && word != DType::u32) fail("words must be u8 or u32, not {}", name_of(word));
  return bits_of(word);
}

Expr word_count(const Expr& codes, const Packing& packing, DType word) {
  return simplify(ceil_div(ceil_div(codes, packing.group_size) * group_bits(packing), word_bits(word)));
}

/// Element `i` of a row of `x` whose `from`-bit elements are cut anew into `to` bits each, as a u64.
Expr recut(const Tensor& x, int axis, int64_t from, int64_t to, const Indices& i) {
  const Expr first = floor_div(i[axis] * to, from);
  const Expr skipped = floor_mod(i[axis] * to, from);
  Expr bits = tir::int_constant(DType::u64, 0);
  for (int64_t k = 0; k < heddle::ceil_div(from - 1 + to, from); ++k) {
    const Expr part =
        if_then_else(first + k < x.shape()[axis], cast(DType::u64, x(replaced(i, axis, first + k))), 0);
    const Expr moved = k == 0 ? apply(Op::shift_right, {part, cast(DType::u64, skipped)})
                              : apply(Op::shift_left, {part, cast(DType::u64, k * from - skipped)});
    bits = apply(Op::bit_or, {bits, moved});
  }
  return apply(Op::bit_and, {bits, INT64_MAX >> (63 - to)});
}

}  // namespace

Tensor pack(const Tensor& codes, int64_t axis, const Packing& packing, DType word) {
  if (codes.dtype() != DType::u8) fail("expected u8, but {}", describe(codes));
  const int along = resolve_axis(axis, codes);
  const Expr& count = codes.shape()[along];
  const Ints worth = place_values(packing);
  const Shape shape = replaced(codes.shape(), along, simplify(ceil_div(count, packing.group_size)));
  const Tensor groups = compute("groups", shape, [&](const Indices& i) {
    Expr number = 0;
    for (int64_t k = 0; k < packing.group_size; ++k) {
      const Expr at = i[along] * packing.group_size + k;
      number =
          number + if_then_else(at < count, cast(DType::i64, codes(replaced(i, along, at))), 0) * worth[k];
    }
    return number;
  });
  return compute("pack", replaced(shape, along, word_count(count, packing, word)), [&](const Indices& i) {
    return cast(word, recut(groups, along, group_bits(packing), word_bits(word), i));
  });
}

Tensor unpack(Emitter& graph, const Tensor& words, int64_t axis, const Packing& packing, const Expr& count) {
  const int along = resolve_axis(axis, words);
  graph.require(count >= 0 && eq(word_count(count, packing, words.dtype()), words.shape()[along]),
                fmt::format("the words do not hold {} codes: {}", to_text(count), describe(words)));
  const Ints worth = place_values(packing);
  return compute("unpack", replaced(words.shape(), along, count), [&](const Indices& i) {
    const Indices group = replaced(i, along, floor_div(i[along], packing.group_size));
    const Expr number = recut(words, along, word_bits(words.dtype()), group_bits(packing), group);
    Expr digits = number;
    for (int64_t k = 1; k < packing.group_size; ++k)
      digits = select(eq(floor_mod(i[along], packing.group_size), k), number / worth[k], digits);
    return cast(DType::u8, apply(Op::rem, {digits, packing.radix}));
  });
}

}  // namespace heddle::topi
