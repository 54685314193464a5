#include "topi/quantization.h"

#include <algorithm>

#include "importer/operators.h"
#include "importer/operators/window.h"
#include "support/error.h"
#include "topi/convolution.h"
#include "topi/elementwise.h"
#include "topi/gguf.h"
#include "topi/matmul.h"
#include "topi/packing.h"
#include "topi/reduction.h"

namespace heddle::importer {
namespace {

using topi::Granularity;
using topi::OptionalTensor;
// NOLINTNEXTLINE(misc-unused-using-decls): it misses uses of operators.
using topi::operator-, topi::operator*, topi::operator/;

Granularity granularity(Call& call) {
  return {.axis = call.integer("axis", 1), .block_size = call.integer("block_size", 0)};
}

DType stated_type(Call& call, const std::string& attribute, DType absent) {
  const int64_t number = call.integer(attribute, 0);
  return number == 0 ? absent : dtype_of_onnx(number);
}

OptionalTensor spread_input(Call& call, size_t i, const Tensor& x, const Granularity& shared) {
  return call.has_input(i) ? OptionalTensor(topi::spread(call.input(i), x, shared)) : std::nullopt;
}

Results quantize_linear(Call& call) {
  call.ignore("saturate");  // It concerns 8-bit floats alone.
  const Tensor x = call.input(0);
  const Tensor scale = topi::spread(call.input(1), x, granularity(call));
  const OptionalTensor zero_point = spread_input(call, 2, x, granularity(call));
  const DType precision = stated_type(call, "precision", topi::working_dtype(scale.dtype()));
  return topi::quantize_steps(
      topi::cast(precision, x) / topi::cast(precision, scale), zero_point,
      stated_type(call, "output_dtype", zero_point ? zero_point->dtype() : DType::u8));
}

Results dequantize_linear(Call& call) {
  const Tensor x = call.input(0);
  const Tensor scale = topi::spread(call.input(1), x, granularity(call));
  return topi::dequantize(x, scale, spread_input(call, 2, x, granularity(call)),
                          stated_type(call, "output_dtype", scale.dtype()));
}

Results dynamic_quantize_linear(Call& call) {
  const Tensor x = call.input(0);
  const Ints all = topi::axis_range(0, x.rank());
  const topi::DynamicRange range = topi::dynamic_range(call.emit("min", topi::min(x, all, topi::Dims::drop)),
                                                       call.emit("max", topi::max(x, all, topi::Dims::drop)));
  const Tensor scale = call.emit("scale", range.scale);
  const Tensor zero_point = call.emit("zero_point", range.zero_point);
  return {topi::quantize_steps(x / scale, zero_point, DType::u8), scale, zero_point};
}

/// A parameter of a matrix: a vector runs along `axis`, and one of higher rank broadcasts as it is.
Tensor matrix_parameter(const Tensor& parameter, const Tensor& x, int64_t axis) {
  return parameter.rank() > 1 ? parameter : topi::spread(parameter, x, {.axis = axis});
}

/// An operand of an integer product. Its elements are multiplied as they are stored, which is what matrix
/// units take, and its zero point is accounted for afterwards.
struct Factor {
  Tensor stored;
  OptionalTensor zero_point;  ///< Absent if it is known to be 0. It broadcasts against `stored`.

  Factor(Call& call, size_t operand, size_t zero, int64_t axis) : stored(call.input(operand)) {
    if (!call.has_input(zero)) return;
    zero_point = matrix_parameter(call.input(zero), stored, axis);
    topi::require_broadcasts_to(*zero_point, stored.shape());
    const auto known = call.known_elements(call.input(zero));
    if (known && std::ranges::all_of(*known, [](const Expr& value) { return value.as_int() == 0; }))
      zero_point.reset();
  }

  /// Whether one zero point serves all of `axis`, which counts from the end.
  bool is_uniform_along(int axis) const {
    return !zero_point || zero_point->rank() < -axis ||
           topi::is_one(zero_point->shape()[zero_point->rank() + axis]);
  }
  Tensor wide_zero_point() const { return topi::cast(DType::i32, *zero_point); }
  Tensor centred() const { return topi::subtract_zero_point(stored, zero_point); }
};

/// `(a - za) @ (b - zb) == a @ b - za * sum(b - zb) - sum(a) * zb`. Sums and centred operands are nodes of
/// their own, so that those of weights fold.
Tensor integer_matmul(Call& call, const Factor& a, const Factor& b) {
  if (a.stored.rank() < 2 || b.stored.rank() < 2 || !a.is_uniform_along(-1) || !b.is_uniform_along(-2))
    return topi::matmul(call.emit("centre", a.centred()), call.emit("centre", b.centred()));
  Tensor sums = topi::integer_matmul(a.stored, b.stored);
  if (a.zero_point)
    sums =
        sums - a.wide_zero_point() * call.emit("column_sums", topi::sum(b.centred(), {-2}, topi::Dims::keep));
  if (!b.zero_point) return sums;
  const Tensor row_sums = topi::sum(topi::cast(DType::i32, a.stored), {-1}, topi::Dims::keep);
  return sums - call.emit("row_sums", row_sums) * b.wide_zero_point();
}

Results matmul_integer(Call& call) {
  const Factor a(call, 0, 2, -2);
  return integer_matmul(call, a, Factor(call, 1, 3, -1));
}

/// Likewise, where the weights have no zero point. The padding is the image's.
Tensor integer_conv(Call& call, const Factor& x, const Factor& weights, const OptionalTensor& bias) {
  const topi::Window window = conv_window(call, x.stored, weights.stored);
  const int64_t groups = call.integer("group", 1);
  if (weights.zero_point ||
      (x.zero_point && (x.zero_point->rank() > 0 || x.zero_point->dtype() != x.stored.dtype())))
    return topi::conv(call.emit("centre", x.centred()), call.emit("centre", weights.centred()), bias, window,
                      groups);
  const Expr fill = x.zero_point ? topi::only_element(*x.zero_point) : tir::int_constant(x.stored.dtype(), 0);
  Tensor sums = topi::integer_conv(x.stored, weights.stored, fill, window, groups);
  if (x.zero_point) {
    const Tensor totals =
        topi::sum(weights.centred(), topi::axis_range(1, weights.stored.rank()), topi::Dims::drop);
    sums = sums - x.wide_zero_point() * topi::spread(call.emit("filter_sums", totals), sums, {.axis = 1});
  }
  if (!bias) return sums;
  topi::require_same_dtype({sums, *bias});
  return topi::add_channel_bias(sums, *bias);
}

Results conv_integer(Call& call) {
  const Factor x(call, 0, 2, 1);
  return integer_conv(call, x, Factor(call, 1, 3, 0), std::nullopt);
}

/// The inputs of QLinearMatMul and QLinearConv.
enum QLinearInput : uint8_t { a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero, bias };

/// The scales of the operands run along those axes of `sums`, and the result's along the first.
Tensor requantize(Call& call, const Tensor& sums, int64_t axis_of_a, int64_t axis_of_b) {
  const auto scale = [&](size_t input, int64_t axis) {
    return topi::cast(DType::f32, matrix_parameter(call.input(input), sums, axis));
  };
  const Tensor factor = scale(a_scale, axis_of_a) * scale(b_scale, axis_of_b) / scale(y_scale, axis_of_a);
  topi::require_broadcasts_to(factor, sums.shape());
  const Tensor zero_point = matrix_parameter(call.input(y_zero), sums, axis_of_a);
  return topi::quantize_steps(topi::cast(DType::f32, sums) * call.emit("factor", factor), zero_point,
                              zero_point.dtype());
}

Results qlinear_matmul(Call& call) {
  const Factor left(call, a, a_zero, -2);
  return requantize(call, integer_matmul(call, left, Factor(call, b, b_zero, -1)), -2, -1);
}

Results qlinear_conv(Call& call) {
  const Factor image(call, a, a_zero, 1);
  const Tensor sums = integer_conv(call, image, Factor(call, b, b_zero, 0), call.optional_input(bias));
  topi::only_element(call.input(a_scale));
  return requantize(call, sums, 1, 1);
}

Results dequantize_packed(Call& call) {
  const Tensor values = topi::decode_blocks(call.input(0), call.required<std::string>("format"),
                                            tir::to_shape(call.required<Ints>("shape")));
  return topi::cast(dtype_of_onnx(call.integer("output_dtype", 1)), values);
}

topi::Packing packing_of(Call& call) {
  const auto bits = call.find<int64_t>("bits");
  if (!bits) return {call.required<int64_t>("radix"), call.required<int64_t>("group_size")};
  if (*bits < 1 || *bits > 8) fail("attribute bits must be from 1 to 8, not {}", *bits);
  return {.radix = int64_t{1} << *bits};
}

Results pack(Call& call) {
  const auto word = call.find<int64_t>("output_type");
  return topi::pack(call.input(0), call.integer("axis", -1), packing_of(call),
                    word ? dtype_of_onnx(*word) : DType::u8);
}

Results unpack(Call& call) {
  return topi::unpack(call, call.input(0), call.integer("axis", -1), packing_of(call),
                      cast(DType::i64, call.scalar(1)));
}

}  // namespace

Operators quantization_operators() {
  return {
      {"ConvInteger", conv_integer},           {"DequantizeLinear", dequantize_linear},
      {"DequantizePacked", dequantize_packed}, {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer},       {"Pack", pack},
      {"QLinearConv", qlinear_conv},           {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear},     {"Unpack", unpack, {1}},
  };
}

}  // namespace heddle::importer
