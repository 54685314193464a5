#include "topi/resize.h"

#include <cmath>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/reduction.h"

namespace heddle::topi {
namespace {

/// Filters with no more taps than this are written out, so that they are maps and fuse like maps.
constexpr int64_t most_unrolled_taps = 4;

Expr real(const Expr& value) { return cast(DType::f64, value); }

/// `length / scale`, exactly where that is a whole number.
Expr unscaled(const ResizeAxis& resize, const Expr& length) {
  return resize.scale ? length / *resize.scale : length * real(resize.from) / real(resize.to);
}

Expr source_coordinate(const ResizeAxis& resize, const Expr& position) {
  const Expr x = real(position);
  const Expr last = real(resize.from - 1);
  const Expr steps = real(max(resize.to - 1, 1));
  Expr half_pixel = unscaled(resize, x + 0.5) - 0.5;
  switch (resize.coordinates) {
    case Coordinates::half_pixel: break;
    case Coordinates::half_pixel_symmetric:
      return half_pixel + (real(resize.from) - unscaled(resize, real(resize.to))) / 2;
    case Coordinates::pytorch_half_pixel: return select(resize.to > 1, half_pixel, 0);
    case Coordinates::tf_half_pixel: return unscaled(resize, x + 0.5);
    case Coordinates::align_corners: return x * last / steps;
    case Coordinates::asymmetric: return unscaled(resize, x);
    case Coordinates::crop:
      return last * resize.crop_start +
             select(resize.to > 1, x * last / steps, last / 2) * (resize.crop_end - resize.crop_start);
  }
  return half_pixel;
}

/// Scales are f32, so a coordinate that is meant to be whole may only be so at that precision.
Expr coarse_coordinate(const ResizeAxis& resize, const Expr& position) {
  return real(cast(DType::f32, source_coordinate(resize, position)));
}

Expr rounded(const Expr& x, Nearest rounding) {
  if (rounding == Nearest::round_half_down) return ceil(x - 0.5);
  if (rounding == Nearest::round_half_up) return floor(x + 0.5);
  return rounding == Nearest::floor ? floor(x) : ceil(x);
}

Expr inside_position(const ResizeAxis& resize, const Expr& coordinate) {
  return cast(DType::i64, clamp(coordinate, 0, real(resize.from - 1)));
}

/// The elements around each coordinate that a filter reaches.
class Taps {
 public:
  Taps(const ResizeAxis& resize, const Filter& filter)
      : resize_(resize),
        stretch_(filter.antialias ? max(unscaled(resize, 1.0), 1) : 1.0),
        per_side_(cast(DType::i64, ceil(stretch_ * filter.radius()))) {
    if (per_side_.as_int()) return;
    per_side_ = simplify(max(ceil_div(resize.from * filter.radius(), max(resize.to, 1)), filter.radius()));
  }

  Shape shape() const { return {resize_.to, per_side_ * 2}; }
  Expr coordinate(const Indices& i) const {
    return floor(source_coordinate(resize_, i[0]) + nudge) + real(i[1] + 1 - per_side_);
  }
  Expr distance(const Indices& i) const {
    return (coordinate(i) - source_coordinate(resize_, i[0])) / stretch_;
  }

 private:
  /// Positions and weights are computed apart. This keeps their rounding errors from choosing different taps
  /// for a coordinate that is whole.
  static constexpr double nudge = 1e-9;

  ResizeAxis resize_;
  Expr stretch_;
  Expr per_side_;
};

}  // namespace

bool ResizeAxis::is_identity() const {
  return is_same_extent(from, to) && scale.value_or(1) == 1 && crop_start == 0 && crop_end == 1;
}

Tensor nearest_positions(const ResizeAxis& resize, Nearest rounding) {
  return tir::compute("nearest", {resize.to}, [&](const Indices& i) {
    return inside_position(resize, rounded(coarse_coordinate(resize, i[0]), rounding));
  });
}

std::optional<int64_t> repeat_factor(const ResizeAxis& resize, Nearest rounding) {
  const bool is_centred =
      resize.coordinates == Coordinates::half_pixel || resize.coordinates == Coordinates::pytorch_half_pixel;
  const bool repeats = is_centred
                           ? rounding == Nearest::round_half_down || rounding == Nearest::round_half_up
                           : resize.coordinates == Coordinates::asymmetric && rounding == Nearest::floor;
  const auto factor = simplify(floor_div(resize.to, resize.from)).as_int();
  if (!repeats || !factor || !is_same_extent(resize.from * *factor, resize.to)) return std::nullopt;
  return !resize.scale || *resize.scale == static_cast<double>(*factor) ? factor : std::nullopt;
}

Tensor repeat_elements(const Tensor& x, int axis, int64_t factor) {
  if (factor == 1) return x;
  return compute("repeat", replaced(x.shape(), axis, simplify(x.shape()[axis] * factor)),
                 [&](const Indices& i) { return x(replaced(i, axis, floor_div(i[axis], factor))); });
}

Expr Filter::operator()(const Expr& distance) const {
  const Expr d = abs(distance);
  if (!cubic) return max(1 - d, 0);
  const double a = *cubic;
  return select(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1,
                select(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

Tensor filter_positions(const ResizeAxis& resize, const Filter& filter) {
  const Taps taps(resize, filter);
  return compute("positions", taps.shape(),
                 [&](const Indices& i) { return inside_position(resize, taps.coordinate(i)); });
}

Tensor filter_weights(const ResizeAxis& resize, const Filter& filter, DType dtype) {
  const Taps taps(resize, filter);
  const Tensor weights = compute("weights", taps.shape(), [&](const Indices& i) {
    const Expr is_outside = taps.coordinate(i) < 0 || taps.coordinate(i) >= real(resize.from);
    return select(tir::boolean(filter.exclude_outside) && is_outside, 0.0, filter(taps.distance(i)));
  });
  return map("normalize", weights, sum(weights, {1}, Dims::keep), [&](const Expr& weight, const Expr& total) {
    return cast(dtype, select(eq(total, 0), 0, weight / total));
  });
}

Tensor interpolate(const Tensor& x, int axis, const Tensor& positions, const Tensor& weights) {
  const Shape shape = replaced(x.shape(), axis, positions.shape()[0]);
  const auto term = [&](const Indices& i, const Expr& tap) {
    return x(replaced(i, axis, checked_index(positions(i[axis], tap), x.shape()[axis]))) *
           weights(i[axis], tap);
  };
  const Axis k = make_axis("k", positions.shape()[1]);
  if (k.extent.as_int().value_or(INT64_MAX) > most_unrolled_taps) {
    return reduce("interpolate", shape, {k}, tir::sum_of(x.dtype()),
                  [&](const Indices& i) { return term(i, k.var); });
  }
  return compute("interpolate", shape, [&](const Indices& i) {
    Expr total = term(i, 0);
    for (int64_t tap = 1; tap < k.extent.int_value(); ++tap) total = total + term(i, tap);
    return total;
  });
}

Tensor fill_outside(const Tensor& resized, const ResizeAxis& resize, const Expr& fill) {
  return compute("extrapolate", resized.shape(), [&](const Indices& i) {
    const Expr x = coarse_coordinate(resize, i[resize.axis]);
    return select(x < 0 || x > real(resize.from - 1), fill, resized(i));
  });
}

}  // namespace heddle::topi
