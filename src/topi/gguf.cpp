#include "topi/gguf.h"

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/movement.h"

namespace heddle::topi {
namespace {

using tir::Op;

Expr real(const Expr& value) { return cast(DType::f32, value); }

Expr bits_at(const Expr& word, const Expr& first, int count) {
  return apply(Op::bit_and, {apply(Op::shift_right, {word, cast(word->dtype, first)}), (1 << count) - 1});
}

/// The fields of one block, by the offset of their first byte. Integers come as i32.
struct Block {
  Tensor bytes;
  Expr start;

  Expr byte(const Expr& at) const { return cast(DType::i32, bytes(start + at)); }
  Expr signed_byte(const Expr& at) const { return cast(DType::i32, cast(DType::i8, byte(at))); }
  Expr half(int at) const { return real(bitcast(DType::f16, cast(DType::u16, pair(at)))); }
  Expr single(int at) const { return bitcast(DType::f32, pair(at) + pair(at + 2) * 65536); }
  Expr pair(int at) const { return byte(at) + byte(at + 1) * 256; }

  /// Code `j` of a list in which each run of `run` bytes holds its first codes in the low bits of every byte,
  /// the next in the bits above those, and so on.
  Expr code(int at, int bits, int run, const Expr& j) const {
    const Expr plane = floor_div(j, run);
    const Expr holder = byte(at + floor_div(plane, 8 / bits) * run + floor_mod(j, run));
    return bits_at(holder, floor_mod(plane, 8 / bits) * bits, bits);
  }
};

Expr look_up(std::span<const int> table, const Expr& index) {
  Expr value = tir::int_constant(DType::i32, table[0]);
  for (int k = 1; k < std::ssize(table); ++k) value = select(eq(index, k), table[k], value);
  return real(value);
}

Expr nonlinear_level(const Expr& code) {
  return look_up(std::array{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code);
}

/// Twice the value of a 4-bit float.
Expr doubled_fp4(const Expr& code) {
  return look_up(std::array{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code);
}

Expr power_of_two(const Expr& exponent) {
  const Expr subnormal = apply(Op::shift_left, {1, exponent + 149});
  return bitcast(DType::f32, select(exponent < -126, subnormal, (exponent + 127) * (1 << 23)));
}

Expr five_bits(const Block& b, int at, const Expr& j) {
  return b.code(at, 1, 1, j) * 16 + b.code(at + 4, 4, 16, j);
}

/// Eight 6-bit scales and minimums share twelve bytes.
Expr scaled_in_32s(const Block& b, const Expr& j, const Expr& code) {
  const Expr part = floor_div(j, 32);
  const auto six_bits = [&](int which) {
    const Expr early = b.byte(4 + 4 * which + floor_mod(part, 4));
    const Expr late = bits_at(b.byte(12 + floor_mod(part, 4)), 4 * which, 4) + bits_at(early, 6, 2) * 16;
    return real(select(part < 4, bits_at(early, 0, 6), late));
  };
  return b.half(0) * six_bits(0) * real(code) - b.half(2) * six_bits(1);
}

Expr q2_k(const Block& b, const Expr& j) {
  const Expr scales = b.byte(floor_div(j, 16));
  return b.half(80) * real(bits_at(scales, 0, 4)) * real(b.code(16, 2, 32, j)) -
         b.half(82) * real(bits_at(scales, 4, 4));
}

Expr q3_k(const Block& b, const Expr& j) {
  const Expr scale = b.code(96, 4, 8, floor_div(j, 16)) + b.code(104, 2, 4, floor_div(j, 16)) * 16 - 32;
  return b.half(108) * real(scale) * real(b.code(32, 2, 32, j) + b.code(0, 1, 32, j) * 4 - 4);
}

Expr q6_k(const Block& b, const Expr& j) {
  const Expr code = b.code(0, 4, 64, j) + b.code(128, 2, 32, j) * 16 - 32;
  return b.half(208) * real(b.signed_byte(192 + floor_div(j, 16))) * real(code);
}

Expr iq4_xs(const Block& b, const Expr& j) {
  const Expr scale = b.code(4, 4, 1, floor_div(j, 32)) + b.code(2, 2, 1, floor_div(j, 32)) * 16 - 32;
  return b.half(0) * real(scale) * nonlinear_level(b.code(8, 4, 16, j));
}

/// A byte is a fraction whose ternary digits are codes. They lie in runs of 32, 16 and 4 bytes.
Expr tq1_0(const Block& b, const Expr& j) {
  const auto by_run = [&](const std::function<Expr(int at, int run)>& part) {
    return select(j < 160, part(0, 32), select(j < 240, part(32, 16), part(48, 4)));
  };
  const Expr holder = b.byte(by_run([&](int at, int run) { return at + floor_mod(j, run); }));
  const Expr digit = by_run([&](int at, int run) { return floor_div(j - at * 5, run); });
  const Expr shifted = holder * cast(DType::i32, look_up(std::array{1, 3, 9, 27, 81}, digit));
  return b.half(52) * real(bits_at(bits_at(shifted, 0, 8) * 3, 8, 2) - 1);
}

/// The scales are unsigned 8-bit floats, whose NaN stands for 0.
Expr nvfp4(const Block& b, const Expr& j) {
  const Expr field = b.byte(floor_div(j, 16));
  const Expr exponent = bits_at(field, 3, 4);
  const Expr scale = real(bits_at(field, 0, 3) + min(exponent, 1) * 8) * power_of_two(max(exponent, 1) - 11);
  return select(eq(field, 127), 0, scale) * doubled_fp4(b.code(4, 4, 8, j));
}

struct Format {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Expr (*element)(const Block& b, const Expr& j);
};

// clang-format off
using B = const Block&;
using J = const Expr&;
constexpr auto formats = std::to_array<Format>({
    {"gguf:q1_0", 128, 18, [](B b, J j) { return b.half(0) * real(b.code(2, 1, 1, j) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](B b, J j) { return b.half(0) * real(b.code(2, 2, 1, j) - 1); }},
    {"gguf:q4_0", 32, 18, [](B b, J j) { return b.half(0) * real(b.code(2, 4, 16, j) - 8); }},
    {"gguf:q4_1", 32, 20, [](B b, J j) { return b.half(0) * real(b.code(4, 4, 16, j)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](B b, J j) { return b.half(0) * real(five_bits(b, 2, j) - 16); }},
    {"gguf:q5_1", 32, 24, [](B b, J j) { return b.half(0) * real(five_bits(b, 4, j)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](B b, J j) { return b.half(0) * real(b.signed_byte(2 + j)); }},
    {"gguf:q8_1", 32, 36, [](B b, J j) { return b.half(0) * real(b.signed_byte(4 + j)); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](B b, J j) { return scaled_in_32s(b, j, b.code(16, 4, 32, j)); }},
    {"gguf:q5_k", 256, 176, [](B b, J j) { return scaled_in_32s(b, j, b.code(48, 4, 32, j) + b.code(16, 1, 32, j) * 16); }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](B b, J j) { return b.single(0) * real(b.signed_byte(4 + j)); }},
    {"gguf:iq4_nl", 32, 18, [](B b, J j) { return b.half(0) * nonlinear_level(b.code(2, 4, 16, j)); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](B b, J j) { return b.half(64) * real(b.code(0, 2, 32, j) - 1); }},
    {"gguf:mxfp4", 32, 17, [](B b, J j) { return power_of_two(b.byte(0) - 128) * doubled_fp4(b.code(1, 4, 16, j)); }},
    {"gguf:nvfp4", 64, 36, nvfp4},
});
// clang-format on

}  // namespace

Tensor decode_blocks(const Tensor& bytes, std::string_view format, const Shape& shape) {
  const auto* layout = std::ranges::find(formats, format, &Format::name);
  if (layout == formats.end())
    fail("format \"{}\" is not one of: {}", format, join(map_to_vector(formats, &Format::name)));
  if (bytes.dtype() != DType::u8) fail("expected u8, but {}", describe(bytes));
  if (shape.empty() || !may_agree(floor_mod(shape.back(), layout->elements), 0))
    fail("rows of shape {} do not divide into blocks of {}", shape_text(shape), layout->elements);
  const Expr blocks = simplify(floor_div(element_count(shape), layout->elements));
  require_shape(bytes, {blocks * layout->bytes});
  return reshape(
      tir::compute("decode", {blocks, layout->elements},
                   [&](const Indices& i) { return layout->element({bytes, i[0] * layout->bytes}, i[1]); }),
      shape);
}

}  // namespace heddle::topi
