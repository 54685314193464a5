#include "topi/fourier.h"

#include <cmath>
#include <numbers>

#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/assumptions.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/movement.h"

namespace heddle::topi {
namespace {

/// Up to this length, one product costs less than two steps with a rotation between them.
constexpr int64_t longest_step = 32;
/// A prime cannot be split, and the basis for this length takes 512 MiB.
constexpr int64_t largest_prime = 4096;

/// Applies sin or cos to `steps / period` of a full turn.
Expr of_turn(tir::Op op, const Expr& steps, const Expr& period) {
  const Expr turn = cast(DType::f64, floor_mod(steps, period)) / cast(DType::f64, period);
  return apply(op, {turn * (2 * std::numbers::pi)});
}

/// [rows, parts, columns, 2]: what multiplies a complex number by `turn * row * column / period` of a turn.
Tensor rotations(const Expr& rows, const Expr& parts, int64_t columns, int64_t period, int turn) {
  return tir::compute("rotations", {rows, parts, columns, 2}, [&](const Indices& i) {
    const Expr steps = i[0] * i[2] * turn;
    const Expr sine = of_turn(tir::Op::sin, steps, period);
    return select(eq(i[1], i[3]), of_turn(tir::Op::cos, steps, period), select(i[1] < i[3], sine, -sine));
  });
}

Tensor transform_directly(Emitter& graph, const Tensor& x, int axis, int turn) {
  const size_t last = x.shape().size() - 1;
  const Axis sample = make_axis("sample", x.shape()[axis]);
  const Axis part = make_axis("part", x.shape()[last]);
  const int64_t length = sample.extent.int_value();
  const Tensor basis = graph.emit("basis", rotations(length, part.extent, length, length, turn));
  return graph.emit("fourier", reduce("fourier", replaced(x.shape(), last, 2), {sample, part},
                                      tir::sum_of(DType::f64), [&](const Indices& i) {
                                        return x(replaced(replaced(i, axis, sample.var), last, part.var)) *
                                               basis(sample.var, part.var, i[axis], i[last]);
                                      }));
}

/// The factor of `length` to take first: the largest that makes a short step, or else the least prime.
int64_t first_factor(int64_t length) {
  for (int64_t factor = longest_step; factor > 1; --factor) {
    if (length % factor == 0) return factor;
  }
  for (int64_t factor = longest_step; factor <= largest_prime; ++factor) {
    if (length % factor == 0) return factor;
  }
  fail("a length with the factor {} is not supported; the limit for a prime factor is {}", length,
       largest_prime);
}

/// Of f64, with all its bins and not scaled. `turn` is the sign of the exponent.
Tensor transform(Emitter& graph, const Tensor& x, int axis, int turn) {
  const int64_t length = x.shape()[axis].int_value();
  const int64_t rows = length == 1 ? 1 : first_factor(length);
  if (rows == length) return transform_directly(graph, x, axis, turn);
  const int64_t columns = length / rows;
  const Tensor matrix = reshape(x, inserted(replaced(x.shape(), axis, columns), axis, rows));
  const Tensor down = transform_directly(graph, graph.emit("reshape", matrix), axis, turn);
  const Tensor twiddles = graph.emit("twiddles", rotations(rows, 1, columns, length, turn));
  const Tensor rotated = compute("rotate", down.shape(), [&](const Indices& i) {
    const auto twiddle = [&](int part) { return twiddles(i[axis], 0, i[axis + 1], part); };
    const Expr crossed = down(replaced(i, i.size() - 1, 1 - i.back())) * twiddle(1);
    return down(i) * twiddle(0) + select(eq(i.back(), 0), -crossed, crossed);
  });
  const Tensor across = transform(graph, graph.emit("rotate", rotated), axis + 1, turn);
  return compute("bins", replaced(x.shape(), x.rank() - 1, 2), [&](const Indices& i) {
    return across(inserted(replaced(i, axis, floor_div(i[axis], rows)), axis, floor_mod(i[axis], rows)));
  });
}

/// In f64, cut or padded to `length`. Half a spectrum gets its mirror image.
Tensor whole_signal(const Tensor& x, int axis, int64_t length, bool is_half) {
  return compute("signal", replaced(x.shape(), axis, length), [&](const Indices& i) {
    const Expr position = is_half ? min(i[axis], length - i[axis]) : i[axis];
    const Expr element =
        if_then_else(position < x.shape()[axis], cast(DType::f64, x(replaced(i, axis, position))), 0);
    return is_half ? select(position < i[axis] && eq(i.back(), 1), -element, element) : element;
  });
}

}  // namespace

Tensor fourier_transform(Emitter& graph, const Tensor& x, int axis, const Fourier& options) {
  require_float(x);
  const int64_t parts = x.shape().back().int_value();
  if (axis == x.rank() - 1 || (parts != 1 && parts != 2))
    fail("the last axis must hold only the real and imaginary parts, but {}", describe(x));
  const int64_t length = options.length;
  if (length < 1) fail("the length must be positive, not {}", length);
  const bool gives_real = options.one_sided && options.inverse;
  const Tensor signal = graph.emit("signal", whole_signal(x, axis, length, gives_real));
  const Tensor result = transform(graph, signal, axis, options.inverse ? 1 : -1);
  const int64_t kept = options.one_sided && !options.inverse ? length / 2 + 1 : length;
  const Shape shape = replaced(replaced(x.shape(), axis, kept), x.rank() - 1, gives_real ? 1 : 2);
  return compute("scale", shape, [&](const Indices& i) {
    return cast(x.dtype(), options.inverse ? result(i) / length : result(i));
  });
}

Tensor frames(const Tensor& signal, int64_t length, int64_t step, const OptionalTensor& window) {
  require_rank(signal, 3);
  require_float(signal);
  require_same_dtype({signal, window.value_or(signal)});
  if (window) require_shape(*window, {length});
  const Shape& in = signal.shape();
  if (length < 1 || step < 1 || step > INT32_MAX || !may_hold(in[1] >= length))
    fail("cannot take frames of {} samples every {}: {}", length, step, describe(signal));
  const Shape shape = {in[0], simplify(floor_div(in[1] - length, step) + 1), length, in[2]};
  return compute("frames", shape, [&](const Indices& i) {
    const Expr sample = cast(DType::f64, signal(i[0], i[1] * step + i[2], i[3]));
    return window ? sample * cast(DType::f64, (*window)(i[2])) : sample;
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
