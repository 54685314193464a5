#include "topi/fourier.h"

#include "importer/operators.h"
#include "topi/elementwise.h"

namespace heddle::importer {
namespace {

int64_t dft_axis(Call& call) {
  if (call.opset() < 20) return call.integer("axis", 1);
  return call.has_input(2) ? call.scalar(2).int_value() : -2;
}

Results dft(Call& call) {
  const Tensor x = call.input(0);
  const int axis = topi::resolve_axis(dft_axis(call), x);
  topi::Fourier options{.inverse = call.flag("inverse"), .one_sided = call.flag("onesided")};
  const Expr& extent = x.shape()[axis];
  const Expr own_length = options.inverse && options.one_sided ? (extent - 1) * 2 : extent;
  options.length = (call.has_input(1) ? call.scalar(1) : own_length).int_value();
  return topi::fourier_transform(call, x, axis, options);
}

Results stft(Call& call) {
  const Tensor signal = call.input(0);
  const std::optional<Tensor> window = call.optional_input(2);
  topi::require_rank(signal, 3);
  const Expr own_length = window ? element_count(window->shape()) : signal.shape()[1];
  const int64_t length = (call.has_input(3) ? call.scalar(3) : own_length).int_value();
  const Tensor frames = call.emit("frames", topi::frames(signal, length, call.scalar(1).int_value(), window));
  const topi::Fourier options{.length = length, .one_sided = call.flag("onesided", true)};
  return topi::cast(signal.dtype(), topi::fourier_transform(call, frames, 2, options));
}

Tensor cosine_window(Call& call, const Floats& coefficients) {
  const Expr size = cast(DType::i64, call.scalar(0));
  return topi::cosine_window(dtype_of_onnx(call.integer("output_datatype", 1)), size,
                             call.flag("periodic", true) ? size : size - 1, coefficients);
}

Results hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, {25.0 / 46, -21.0 / 46});
  return cosine_window(call, {call.real("alpha", 0.54), -call.real("beta", 0.46)});
}

Results mel_weight_matrix(Call& call) {
  const auto hertz = [&](size_t input) {
    topi::only_element(call.input(input));
    return call.floats(input)[0];
  };
  return topi::mel_weights(dtype_of_onnx(call.integer("output_datatype", 1)),
                           {.count = call.scalar(0).int_value(),
                            .transform_length = call.scalar(1).int_value(),
                            .sample_rate = call.scalar(2).int_value(),
                            .lowest_hertz = hertz(3),
                            .highest_hertz = hertz(4)});
}

}  // namespace

Operators fourier_operators() {
  return {
      {"BlackmanWindow", [](Call& call) { return cosine_window(call, {0.42, -0.5, 0.08}); }, {0}},
      {"DFT", dft, {1, 2}},
      {"HammingWindow", hamming_window, {0}},
      {"HannWindow", [](Call& call) { return cosine_window(call, {0.5, -0.5}); }, {0}},
      {"MelWeightMatrix", mel_weight_matrix, {0, 1, 2, 3, 4}},
      {"STFT", stft, {1, 3}},
  };
}

}  // namespace heddle::importer
