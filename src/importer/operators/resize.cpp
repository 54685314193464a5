#include "topi/resize.h"

#include <cmath>

#include "importer/operators.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/assumptions.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/gather.h"
#include "topi/sampling.h"

namespace heddle::importer {
namespace {

using topi::Coordinates;
using topi::Filter;
using topi::Nearest;
using topi::ResizeAxis;

constexpr double default_cubic = -0.75;

std::optional<Filter> filter_for_mode(Call& call) {
  return call.choice<std::optional<Filter>>("mode", {{"nearest", std::nullopt},
                                                     {"linear", Filter()},
                                                     {"bilinear", Filter()},
                                                     {"cubic", Filter{.cubic = default_cubic}}});
}

Tensor take_nearest(Call& call, const Tensor& x, const ResizeAxis& resize, Nearest rounding) {
  if (const auto factor = topi::repeat_factor(resize, rounding))
    return topi::repeat_elements(x, resize.axis, *factor);
  return topi::gather(x, call.emit("positions", topi::nearest_positions(resize, rounding)), resize.axis);
}

Tensor apply_filter(Call& call, const Tensor& x, const ResizeAxis& resize, const Filter& filter) {
  return topi::interpolate(x, resize.axis, call.emit("positions", topi::filter_positions(resize, filter)),
                           call.emit("weights", topi::filter_weights(resize, filter, x.dtype())));
}

/// `rounding` says how an axis finds its nearest elements, if there is no filter.
Tensor resize_axes(Call& call, std::vector<ResizeAxis> axes, const std::optional<Filter>& filter,
                   const std::function<Nearest(const ResizeAxis&)>& rounding) {
  Tensor x = call.input(0);
  std::erase_if(axes, [](const ResizeAxis& axis) { return axis.is_identity(); });
  if (axes.empty()) return x;
  const bool filters_integers = filter && !is_float(x.dtype());
  Tensor result = filters_integers ? topi::cast(DType::f32, x) : filter ? topi::widen(x) : x;
  // The last axis goes first, while there are the fewest rows to pick single elements from.
  std::ranges::sort(axes, std::greater(), &ResizeAxis::axis);
  for (const ResizeAxis& axis : axes) {
    if (axis.from.as_int() == 0) fail("axis {} has no elements to resize: {}", axis.axis, topi::describe(x));
    result =
        filter ? apply_filter(call, result, axis, *filter) : take_nearest(call, result, axis, rounding(axis));
  }
  return topi::cast(x.dtype(), filters_integers ? topi::map_op(tir::Op::round, {result}) : result);
}

std::vector<ResizeAxis> by_scales(Call& call, const Tensor& x, const Ints& axes, const Floats& scales) {
  if (scales.size() != axes.size()) fail("there are {} scales for {} axes", scales.size(), axes.size());
  std::vector<ResizeAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const double scale = scales[i];
    if (!(scale > 0 && scale <= INT32_MAX)) fail("{} is not a possible scale", scale);
    const Expr& from = x.shape()[axes[i]];
    const Expr to = scale == std::floor(scale) ? from * static_cast<int64_t>(scale)
                                               : cast(DType::i64, cast(DType::f32, from) * scale);
    const auto axis = static_cast<int>(axes[i]);
    resized.push_back({axis, from, call.extent_of_axis(axis, to), scale});
  }
  return resized;
}

std::vector<ResizeAxis> by_sizes(const Tensor& x, const Ints& axes, const Shape& sizes) {
  if (sizes.size() != axes.size()) fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<ResizeAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!topi::may_hold(sizes[i] >= 0)) fail("sizes {} has a negative extent", topi::shape_text(sizes));
    resized.push_back({static_cast<int>(axes[i]), x.shape()[axes[i]], sizes[i]});
  }
  return resized;
}

enum class Aspect : uint8_t { stretch, not_larger, not_smaller };

/// Gives every axis the least or the greatest of their scales.
void keep_aspect_ratio(std::vector<ResizeAxis>& axes, Aspect aspect) {
  if (aspect == Aspect::stretch || axes.empty()) return;
  const auto extent = [](const Expr& size) { return static_cast<double>(size.int_value()); };
  const Floats scales = map_to_vector(
      axes, [&](const ResizeAxis& axis) { return extent(axis.to) / std::max(extent(axis.from), 1.0); });
  const double scale = aspect == Aspect::not_larger ? std::ranges::min(scales) : std::ranges::max(scales);
  for (ResizeAxis& axis : axes) {
    axis.scale = scale;
    axis.to = cast(DType::i64, Expr(std::round(extent(axis.from) * scale)));
  }
}

/// Older opsets write an empty tensor for an input that is left out.
bool has_elements(Call& call, size_t i) {
  return call.has_input(i) && !topi::is_empty(call.input(i).shape());
}

std::vector<ResizeAxis> requested_axes(Call& call) {
  const Tensor x = call.input(0);
  const Ints axes = topi::resolve_axes(call.find<Ints>("axes").value_or(topi::axis_range(0, x.rank())), x);
  const auto aspect = call.choice<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::stretch},
                                                                       {"not_larger", Aspect::not_larger},
                                                                       {"not_smaller", Aspect::not_smaller}});
  if (has_elements(call, 2) == has_elements(call, 3)) fail("exactly one of scales and sizes must be given");
  if (has_elements(call, 2)) return by_scales(call, x, axes, call.floats(2));
  std::vector<ResizeAxis> resized = by_sizes(x, axes, call.extents(3));
  keep_aspect_ratio(resized, aspect);
  return resized;
}

void set_coordinates(Call& call, std::vector<ResizeAxis>& axes) {
  const auto coordinates = call.choice<Coordinates>(
      "coordinate_transformation_mode", {{"half_pixel", Coordinates::half_pixel},
                                         {"half_pixel_symmetric", Coordinates::half_pixel_symmetric},
                                         {"pytorch_half_pixel", Coordinates::pytorch_half_pixel},
                                         {"tf_half_pixel_for_nn", Coordinates::tf_half_pixel},
                                         {"align_corners", Coordinates::align_corners},
                                         {"asymmetric", Coordinates::asymmetric},
                                         {"tf_crop_and_resize", Coordinates::crop}});
  for (ResizeAxis& axis : axes) axis.coordinates = coordinates;
  if (!has_elements(call, 1) || coordinates != Coordinates::crop) return;
  const Floats region = call.floats(1);
  if (region.size() != 2 * axes.size()) fail("roi has {} values for {} axes", region.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].crop_start = region[i];
    axes[i].crop_end = region[axes.size() + i];
  }
}

/// Upsample, and Resize at opset 10.
Results upsample(Call& call) {
  const Tensor x = call.input(0);
  const Floats scales = call.opset() < 9 ? call.required<Floats>("scales") : call.floats(1);
  std::vector<ResizeAxis> axes = by_scales(call, x, topi::axis_range(0, x.rank()), scales);
  for (ResizeAxis& axis : axes) axis.coordinates = Coordinates::asymmetric;
  return resize_axes(call, axes, filter_for_mode(call),
                     [](const ResizeAxis& axis) { return axis.scale < 1 ? Nearest::ceil : Nearest::floor; });
}

Results resize(Call& call) {
  if (call.opset() < 11) return upsample(call);
  std::vector<ResizeAxis> axes = requested_axes(call);
  set_coordinates(call, axes);
  const auto rounding =
      call.choice<Nearest>("nearest_mode", {{"round_prefer_floor", Nearest::round_half_down},
                                            {"round_prefer_ceil", Nearest::round_half_up},
                                            {"floor", Nearest::floor},
                                            {"ceil", Nearest::ceil}});
  const Filter given{call.real("cubic_coeff_a", default_cubic), call.flag("antialias"),
                     call.flag("exclude_outside")};
  std::optional<Filter> filter = filter_for_mode(call);
  if (filter)
    filter = Filter{filter->cubic ? given.cubic : std::nullopt, given.antialias, given.exclude_outside};

  Tensor result = resize_axes(call, axes, filter, [&](const ResizeAxis&) { return rounding; });
  const Expr fill = tir::float_constant(result.dtype(), call.real("extrapolation_value", 0));
  for (const ResizeAxis& axis : axes) {
    if (axis.crop_start != 0 || axis.crop_end != 1) result = topi::fill_outside(result, axis, fill);
  }
  return result;
}

Results grid_sample(Call& call) {
  using topi::Outside;
  const Filter cubic{.cubic = default_cubic};
  return topi::grid_sample(
      call.input(0), call.input(1),
      {.filter = call.choice<std::optional<Filter>>("mode", {{"linear", Filter()},
                                                             {"bilinear", Filter()},
                                                             {"nearest", std::nullopt},
                                                             {"cubic", cubic},
                                                             {"bicubic", cubic}}),
       .outside = call.choice<Outside>(
           "padding_mode",
           {{"zeros", Outside::zeros}, {"border", Outside::border}, {"reflection", Outside::reflection}}),
       .align_corners = call.flag("align_corners")});
}

Results affine_grid(Call& call) {
  const Shape size = call.extents(1);
  if (size.size() < 3) fail("size {} has no spatial axes", topi::shape_text(size));
  return topi::affine_grid(call.input(0), topi::subrange(size, 2), call.flag("align_corners"));
}

}  // namespace

Operators resize_operators() {
  return {
      {"AffineGrid", affine_grid, {1}},
      {"GridSample", grid_sample},
      {"Resize", resize, {1, 2, 3}},
      {"Upsample", upsample, {1}},
  };
}

}  // namespace heddle::importer
