#include "topi/sampling.h"

#include "support/containers.h"
#include "support/error.h"
#include "topi/functions.h"

namespace heddle::topi {
namespace {

/// Each further axis multiplies the number of loads in one expression.
constexpr int most_spatial_axes = 3;

/// One element that a sample reads along one axis.
struct Tap {
  Expr position;
  Expr weight;
  Expr exists;
};

Expr inside_position(const Expr& position, const Expr& extent, const GridSample& options) {
  if (options.outside != Outside::reflection) return clamp(position, 0, extent - 1);
  const Expr period = options.align_corners ? max((extent - 1) * 2, 1) : extent * 2;
  const Expr phase = floor_mod(position, period);
  return min(phase, period - phase - (options.align_corners ? 0 : 1));
}

/// The element that lies `offset` after the one at or below `x`, or after the nearest if there is no filter.
/// `x` is in elements.
Tap tap_near(const Expr& x, const Expr& offset, const Expr& extent, const GridSample& options) {
  const Expr base = options.filter ? floor(x) : apply(tir::Op::round, {x});
  const Expr position = cast(DType::i64, cast(DType::i32, base)) + offset;
  return {
      checked_index(inside_position(position, extent, options), extent),
      options.filter ? (*options.filter)(x - base - cast(x->dtype, offset)) : tir::int_constant(x->dtype, 1),
      options.outside == Outside::zeros ? position >= 0 && position < extent : tir::boolean(true)};
}

std::vector<Tap> taps_around(const Expr& x, const Expr& extent, const GridSample& options) {
  if (!options.filter) return {tap_near(x, 0, extent, options)};
  std::vector<Tap> taps;
  for (int offset = 1 - options.filter->radius(); offset <= options.filter->radius(); ++offset)
    taps.push_back(tap_near(x, offset, extent, options));
  return taps;
}

Expr in_elements(const Expr& normalized, const Expr& extent, bool align_corners) {
  const Expr size = cast(normalized->dtype, extent);
  return align_corners ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
}

void require_image(const Tensor& x) {
  if (x.rank() - 2 > most_spatial_axes || is_empty(subrange(x.shape(), 2)))
    fail("expected an image with 1 to {} axes, none empty, but {}", most_spatial_axes, describe(x));
}

/// Interpolates along the axes that `at` does not index yet.
Expr sample(const Tensor& x, const Indices& at, std::span<const std::vector<Tap>> taps) {
  if (taps.empty()) return widen(x(at));
  Expr total;
  for (const Tap& tap : taps[0]) {
    Expr term = sample(x, concatenate(at, {tap.position}), taps.subspan(1));
    if (taps[0].size() > 1) term = term * cast(term->dtype, tap.weight);
    term = select(tap.exists, term, 0);
    total = total.defined() ? total + term : term;
  }
  return total;
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSample& options) {
  require_rank_at_least(x, 3);
  require_rank(grid, x.rank());
  require_float(grid);
  if (options.filter) require_float(x);
  const int spatial_rank = x.rank() - 2;
  const Shape spatial = subrange(grid.shape(), 1, 1 + spatial_rank);
  require_shape(grid, concatenate(concatenate({x.shape()[0]}, spatial), {spatial_rank}));
  require_image(x);
  return compute("grid_sample", concatenate(subrange(x.shape(), 0, 2), spatial), [&](const Indices& i) {
    const Indices point = concatenate({i[0]}, subrange(i, 2));
    std::vector<std::vector<Tap>> taps;
    for (int axis = 0; axis < spatial_rank; ++axis) {
      const Expr coordinate = widen(grid(concatenate(point, {spatial_rank - 1 - axis})));
      const Expr& extent = x.shape()[2 + axis];
      taps.push_back(taps_around(in_elements(coordinate, extent, options.align_corners), extent, options));
    }
    return cast(x.dtype(), sample(x, subrange(i, 0, 2), taps));
  });
}

Tensor affine_grid(const Tensor& theta, const Shape& spatial, bool align_corners) {
  require_float(theta);
  require_rank(theta, 3);
  const int64_t rank = std::ssize(spatial);
  require_shape(theta, {theta.shape()[0], rank, rank + 1});
  const Shape shape = concatenate(concatenate({theta.shape()[0]}, spatial), {rank});
  return compute("affine_grid", shape, [&](const Indices& i) {
    Expr total = widen(theta(i[0], i.back(), rank));
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Expr doubled = cast(total->dtype, i[1 + axis] * 2 + (align_corners ? 0 : 1));
      const Expr length = cast(total->dtype, align_corners ? max(spatial[axis] - 1, 1) : spatial[axis]);
      total = total + widen(theta(i[0], i.back(), rank - 1 - axis)) * (doubled / length - 1);
    }
    return cast(theta.dtype(), total);
  });
}

Tensor deformed_patches(const Tensor& x, const Tensor& offsets, const OptionalTensor& mask,
                        const Window& window, int64_t groups) {
  require_float(x);
  require_same_dtype({x, offsets, mask.value_or(x)});
  const Shape positions = SlidingWindow(x, window, tir::int_constant(x.dtype(), 0)).positions();
  require_image(x);
  const Expr& channels = x.shape()[1];
  if (groups < 1 || !may_agree(floor_mod(channels, groups), 0))
    fail("cannot divide the channels into {} offset groups: {}", groups, describe(x));
  const Shape kernel = map_to_vector(window, &WindowAxis::size);
  const Expr tap_count = element_count(kernel);
  const int64_t rank = std::ssize(window);
  const auto shape_with = [&](const Expr& rows) {
    return simplified(concatenate({x.shape()[0], rows}, positions));
  };
  require_shape(offsets, shape_with(tap_count * groups * rank));
  if (mask) require_shape(*mask, shape_with(tap_count * groups));

  // As a sum, the patches are stored once rather than sampled again for each tile of the product.
  const std::vector<Axis> corner = tir::make_axes("corner", Shape(window.size(), 2));
  const tir::Combiner sum = tir::sum_of(working_dtype(x.dtype()));
  return reduce("deformed_patches", shape_with(channels * tap_count), corner, sum, [&](const Indices& i) {
    const Expr channel = floor_div(i[1], tap_count);
    const Expr tap = floor_mod(i[1], tap_count);
    const Expr row = floor_div(channel, floor_div(channels, groups)) * tap_count + tap;
    Indices source = {i[0], channel};
    Expr weight = cast(working_dtype(x.dtype()), mask ? (*mask)(replaced(i, 1, row)) : 1);
    Expr exists = tir::boolean(true);
    for (int64_t k = 0; k < rank; ++k) {
      const WindowAxis& axis = window[k];
      const Expr regular =
          i[2 + k] * axis.stride + unflatten_index(tap, kernel)[k] * axis.dilation - axis.pad_begin;
      const Expr offset = widen(offsets(replaced(i, 1, row * rank + k)));
      const Tap near = tap_near(cast(offset->dtype, regular) + offset, corner[k].var, x.shape()[2 + k],
                                {.filter = Filter{}});
      source.push_back(near.position);
      weight = weight * near.weight;
      exists = exists && near.exists;
    }
    return select(exists, widen(x(source)) * weight, 0);
  });
}

}  // namespace heddle::topi
