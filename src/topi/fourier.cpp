#include "topi/fourier.h"

#include <cmath>
#include <numbers>

#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/assumptions.h"
#include "topi/elementwise.h"
#include "topi/functions.h"

namespace heddle::topi {
namespace {

/// The basis for this length takes up to 512 MiB.
constexpr int64_t longest_transform = 4096;

/// Applies sin or cos to `steps / period` of a full turn.
Expr of_turn(tir::Op op, const Expr& steps, const Expr& period) {
  const Expr turn = cast(DType::f64, floor_mod(steps, period)) / cast(DType::f64, period);
  return apply(op, {turn * (2 * std::numbers::pi)});
}

}  // namespace

Tensor fourier_basis(const Tensor& x, int axis, const Fourier& options) {
  require_float(x);
  const int64_t parts = x.shape().back().int_value();
  if (axis == x.rank() - 1 || (parts != 1 && parts != 2))
    fail("the last axis must hold only the real and imaginary parts, but {}", describe(x));
  const int64_t length = options.length;
  if (length < 1 || length > longest_transform)
    fail("a transform of length {} is not supported; the limit is {}", length, longest_transform);
  const bool gives_real = options.one_sided && options.inverse;
  const int64_t bins = options.one_sided ? length / 2 + 1 : length;
  const Shape shape = {simplify(min(x.shape()[axis], options.inverse ? bins : length)), parts,
                       options.inverse ? length : bins, gives_real ? 1 : 2};
  return compute("fourier_basis", shape, [&](const Indices& i) {
    const Expr steps = options.inverse ? i[0] * i[2] : -(i[0] * i[2]);
    const Expr sine = of_turn(tir::Op::sin, steps, length);
    Expr entry =
        select(eq(i[1], i[3]), of_turn(tir::Op::cos, steps, length), select(i[1] < i[3], sine, -sine));
    // Each bin also stands for its mirror image, unless it is its own.
    if (gives_real) entry = select(eq(floor_mod(i[0] * 2, length), 0), entry, entry * 2);
    return options.inverse ? entry / length : entry;
  });
}

Tensor fourier_transform(const Tensor& x, int axis, const Tensor& basis) {
  const size_t last = x.shape().size() - 1;
  const Axis sample = tir::make_axis("sample", basis.shape()[0]);
  const Axis part = tir::make_axis("part", basis.shape()[1]);
  const Shape shape = replaced(replaced(x.shape(), axis, basis.shape()[2]), last, basis.shape()[3]);
  return cast(x.dtype(),
              reduce("fourier", shape, {sample, part}, tir::sum_of(DType::f64), [&](const Indices& i) {
                return cast(DType::f64, x(replaced(replaced(i, axis, sample.var), last, part.var))) *
                       basis(sample.var, part.var, i[axis], i[last]);
              }));
}

Tensor frames(const Tensor& signal, int64_t length, int64_t step, const OptionalTensor& window) {
  require_rank(signal, 3);
  require_same_dtype({signal, window.value_or(signal)});
  if (window) require_shape(*window, {length});
  const Shape& in = signal.shape();
  if (length < 1 || step < 1 || step > INT32_MAX || !may_hold(in[1] >= length))
    fail("cannot take frames of {} samples every {}: {}", length, step, describe(signal));
  const Shape shape = {in[0], simplify(floor_div(in[1] - length, step) + 1), length, in[2]};
  return compute("frames", shape, [&](const Indices& i) {
    const Expr sample = signal(i[0], i[1] * step + i[2], i[3]);
    return window ? sample * (*window)(i[2]) : sample;
  });
}

Tensor cosine_window(DType dtype, const Expr& size, const Expr& period,
                     const std::vector<double>& coefficients) {
  if (!may_hold(size >= 1)) fail("the size must be positive");
  return tir::compute("window", {size}, [&](const Indices& i) {
    Expr total = coefficients.at(0);
    for (int k = 1; k < std::ssize(coefficients); ++k)
      total = total + of_turn(tir::Op::cos, i[0] * k, max(period, 1)) * coefficients[k];
    return cast(dtype, total);
  });
}

Tensor mel_weights(DType dtype, const MelBands& bands) {
  if (bands.count < 0 || bands.transform_length < 1 || bands.sample_rate < 1)
    fail("the number of bands, the length and the sample rate must be positive");
  constexpr double knee_hertz = 700;  // Mels are proportional to log(1 + hertz / knee).
  const double low = std::log1p(bands.lowest_hertz / knee_hertz);
  const double step =
      (std::log1p(bands.highest_hertz / knee_hertz) - low) / (static_cast<double>(bands.count) + 2);
  const auto corner = [&](const Expr& number) {
    const Expr hertz = apply(tir::Op::expm1, {cast(DType::f64, number) * step + low}) * knee_hertz;
    return floor(hertz * (static_cast<double>(bands.transform_length) + 1) / bands.sample_rate);
  };
  return tir::compute("mel_weights", {bands.transform_length / 2 + 1, bands.count}, [&](const Indices& i) {
    const Expr bin = cast(DType::f64, i[0]);
    const Expr peak = corner(i[1] + 1);
    const Expr foot = corner(select(bin < peak, i[1], i[1] + 2));
    const Expr slope = select(eq(foot, peak), 0.0, max((bin - foot) / (peak - foot), 0));
    return cast(dtype, select(eq(bin, peak), 1.0, slope));
  });
}

}  // namespace heddle::topi
