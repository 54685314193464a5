#include "topi/quantization.h"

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
using topi::operator*, topi::operator/;  // NOLINT(misc-unused-using-decls): it misses uses of operators.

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

/// An operand without its zero point, as a node of its own so that weights fold.
Tensor centred(Call& call, size_t operand, size_t zero_point, int64_t axis) {
  const Tensor x = call.input(operand);
  OptionalTensor zero = call.optional_input(zero_point);
  if (zero) zero = matrix_parameter(*zero, x, axis);
  return call.emit("centre", topi::subtract_zero_point(x, zero));
}

Results matmul_integer(Call& call) { return topi::matmul(centred(call, 0, 2, -2), centred(call, 1, 3, -1)); }

Tensor integer_conv(Call& call, const Tensor& x, const Tensor& weights, const OptionalTensor& bias) {
  return topi::conv(x, weights, bias, conv_window(call, x, weights), call.integer("group", 1));
}

Results conv_integer(Call& call) {
  return integer_conv(call, centred(call, 0, 2, 1), centred(call, 1, 3, 0), std::nullopt);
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
  return requantize(call, topi::matmul(centred(call, a, a_zero, -2), centred(call, b, b_zero, -1)), -2, -1);
}

Results qlinear_conv(Call& call) {
  const Tensor sums =
      integer_conv(call, centred(call, a, a_zero, 1), centred(call, b, b_zero, 0), call.optional_input(bias));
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
