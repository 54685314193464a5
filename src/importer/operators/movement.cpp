#include "topi/movement.h"

#include "importer/limits.h"
#include "importer/operators.h"
#include "importer/translator.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "topi/assumptions.h"
#include "topi/functions.h"

namespace heddle::importer {
namespace {

std::optional<Expr> exact_quotient(const Expr& total, const Expr& divisor) try {
  const tir::Linear product(divisor);
  if (product.terms.size() != 1 || product.constant != 0) return std::nullopt;
  const auto [quotient, remainder] = divide_terms(tir::Linear(total), product.terms[0]);
  return remainder.to_expr() == Expr(0) ? std::optional(quotient.to_expr()) : std::nullopt;
} catch (const tir::CoefficientOverflow&) {
  return std::nullopt;
}

/// The extent that gives `others` as many elements as `shape`. Symbols cancel, so that it is the same in a
/// run where one of them is 0.
std::optional<Expr> missing_extent(Shape shape, const Shape& others) {
  Shape rest;
  for (const Expr& extent : others) {
    if (const auto twin = index_of(shape, extent)) {
      shape = topi::without(shape, static_cast<int64_t>(*twin));
    } else {
      rest.push_back(extent);
    }
  }
  const Expr total = simplify(element_count(shape));
  const Expr divisor = simplify(element_count(rest));
  if (const auto quotient = exact_quotient(total, divisor)) return quotient;
  return topi::may_agree(floor_mod(total, divisor), 0) ? std::optional(floor_div(total, divisor))
                                                       : std::nullopt;
}

/// What a shape that comes from data stands for, in which any symbol may turn out to be 0 or -1.
Shape resolve_in_run(Call& call, const Tensor& x, const Shape& requested, bool copies_zeros) {
  require_few_axes("the shape", requested.size());  // Each formula has all the axes in it, which is slow.
  const Expr total = simplify(element_count(x.shape()));
  Shape shape = requested;
  for (size_t axis = 0; copies_zeros && axis < std::min(shape.size(), x.shape().size()); ++axis)
    shape[axis] = simplify(select(eq(shape[axis], 0), x.shape()[axis], shape[axis]));
  const auto is_fixed = [](const Expr& extent) { return extent.as_int() > 0; };
  if (std::ranges::count_if(shape, is_fixed) + 1 == std::ssize(shape)) {
    const auto axis = static_cast<size_t>(std::ranges::find_if_not(shape, is_fixed) - shape.begin());
    call.require(eq(shape[axis], -1) || eq(element_count(shape), total),
                 fmt::format("cannot reshape to {}: {}", topi::shape_text(requested), topi::describe(x)));
    return topi::replaced(shape, axis, -1);
  }
  const int64_t most = std::max<int64_t>(tir::upper_bound(total), 1);
  Expr known = 1;
  for (Expr& extent : shape) {
    if (!extent.as_int()) {
      call.require(-1 <= extent && extent <= most,
                   fmt::format("cannot reshape to {}: {}", topi::shape_text(requested), topi::describe(x)));
      extent = simplify(topi::clamp(extent, -1, most));
    }
    known = known * max(extent, -extent);
  }
  return topi::simplified(map_to_vector(shape, [&](const Expr& extent) {
    return select(extent < 0, floor_div(total, max(known, 1)), max(extent, 0));
  }));
}

/// The shape input, with the sizes that come from data bounded by the operand's own where that wastes little.
Shape requested_shape(Call& call, const Tensor& x, bool copies_zeros) {
  constexpr int64_t most_wasted_elements = 1 << 24;
  const relay::ValueId value = call.value_of(call.input(1));
  if (call.translator().known_values().find(value)) return call.extents(1);
  if (!call.translator().data_sizes().follows_an_input(call, value)) {
    Shape shape = resolve_in_run(call, x, call.positions(1), copies_zeros);
    if (tir::upper_bound(element_count(shape)) <= most_wasted_elements) return shape;
  }
  return resolve_in_run(call, x, call.extents(1), copies_zeros);
}

Results reshape(Call& call) {
  const Tensor x = call.input(0);
  const bool copies_zeros = call.opset() < 14 || !call.flag("allowzero");
  const Shape requested = requested_shape(call, x, copies_zeros);
  const auto refuse = [&] {
    fail("cannot reshape to {}: {}", topi::shape_text(requested), topi::describe(x));
  };
  Shape shape = requested;
  for (size_t axis = 0; copies_zeros && axis < shape.size(); ++axis) {
    const Expr copied = axis < x.shape().size() ? x.shape()[axis] : Expr(-1);
    if (shape[axis] == Expr(0)) {
      if (axis >= x.shape().size()) refuse();
      shape[axis] = copied;
    } else if (shape[axis] != copied && !topi::may_hold(ne(shape[axis], 0) || eq(copied, 0))) {
      refuse();
    }
  }
  if (const auto open = index_of(shape, Expr(-1))) {
    const Shape others = topi::replaced(shape, *open, 1);
    if (contains(others, Expr(-1)) || topi::is_empty(others)) refuse();
    const std::optional<Expr> missing = missing_extent(x.shape(), others);
    if (!missing) refuse();
    shape[*open] = *missing;
  }
  return topi::reshape(x, shape);
}

Results squeeze(Call& call) {
  const Tensor x = call.input(0);
  if (const auto axes = call.attribute_or_input("axes", 1, 13)) return topi::squeeze(x, *axes);
  Shape shape = x.shape();
  // A result has one rank, so a symbolic extent stays, and must never be 1.
  std::erase_if(shape, [](const Expr& extent) { return !topi::may_hold(ne(extent, 1)); });
  return topi::reshape(x, shape);
}

Results unsqueeze(Call& call) {
  return topi::unsqueeze(call.input(0), call.opset() < 13 ? call.required<Ints>("axes") : call.ints(1));
}

Results transpose(Call& call) {
  const Ints axes = topi::axis_range(0, call.input(0).rank());
  return topi::transpose(call.input(0), call.find<Ints>("perm").value_or(Ints(axes.rbegin(), axes.rend())));
}

Results slice(Call& call) {
  const bool has_attributes = call.opset() < 10;
  const Shape starts = has_attributes ? tir::to_shape(call.required<Ints>("starts")) : call.positions(1);
  const Shape ends = has_attributes ? tir::to_shape(call.required<Ints>("ends")) : call.positions(2);
  const size_t count = starts.size();
  const Ints axes =
      call.attribute_or_input("axes", 3, 10).value_or(topi::axis_range(0, static_cast<int>(count)));
  const Ints steps = !has_attributes && call.has_input(4) ? call.ints(4) : Ints(count, 1);
  if (ends.size() != count || axes.size() != count || steps.size() != count)
    fail("starts, ends, axes and steps differ in length");
  std::vector<topi::SliceAxis> slices(count);
  for (size_t i = 0; i < count; ++i) slices[i] = {axes[i], starts[i], ends[i], steps[i]};
  return topi::slice(call.input(0), slices);
}

Shape split_sizes(Call& call, const Expr& extent) {
  if (call.opset() >= 13 && call.has_input(1)) return call.extents(1, extent);
  if (const auto sizes = call.opset() < 13 ? call.find<Ints>("split") : std::nullopt)
    return tir::to_shape(*sizes);
  const auto count = static_cast<int64_t>(call.output_count());
  // PyTorch's exporter leaves this attribute behind when it converts a model to an opset before 18.
  const auto stated_count = call.find<int64_t>("num_outputs");
  if (count == 0 || stated_count.value_or(count) != count)
    fail("num_outputs differs from the node's {} outputs", count);
  Shape sizes(count, ceil_div(extent, count));
  if (stated_count) sizes.back() = extent - sizes[0] * (count - 1);
  return sizes;
}

Results split(Call& call) {
  const Tensor x = call.input(0);
  const int axis = topi::resolve_axis(call.integer("axis", 0), x);
  const Shape sizes = split_sizes(call, x.shape()[axis]);
  if (sizes.size() != call.output_count())
    fail("there are {} sizes for {} outputs", sizes.size(), call.output_count());
  return topi::split(x, axis, sizes);
}

Results concat(Call& call) {
  const auto axis = call.required<int64_t>("axis");
  return call.combine(call.inputs(),
                      [axis](const std::vector<Tensor>& parts) { return topi::concat(parts, axis); });
}

Results pad(Call& call) {
  const Tensor x = call.input(0);
  const bool has_attributes = call.opset() < 11;
  const Shape amounts = has_attributes ? tir::to_shape(call.required<Ints>("pads")) : call.extents(1);
  const Ints axes = call.opset() >= 18 && call.has_input(3) ? topi::resolve_axes(call.ints(3), x)
                                                            : topi::axis_range(0, x.rank());
  if (amounts.size() != 2 * axes.size())
    fail("there are {} pads for {} axes: {}", amounts.size(), axes.size(), topi::describe(x));
  std::vector<topi::Padding> padding(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) padding[axes[i]] = {amounts[i], amounts[axes.size() + i]};

  Expr fill = tir::float_constant(x.dtype(), has_attributes ? call.real("value", 0) : 0);
  if (!has_attributes && call.has_input(2) && !topi::is_empty(call.input(2).shape())) {
    topi::require_same_dtype({x, call.input(2)});
    fill = topi::only_element(call.input(2));
  }
  using topi::Border;
  const auto border = call.choice<std::optional<Border>>("mode", {{"constant", std::nullopt},
                                                                  {"edge", Border::edge},
                                                                  {"reflect", Border::reflect},
                                                                  {"wrap", Border::wrap}});
  return border ? topi::pad_with_border(x, padding, *border) : topi::pad(x, padding, fill);
}

Results center_crop_pad(Call& call) {
  const Tensor x = call.input(0);
  const Shape sizes = call.extents(1);
  const Ints axes = topi::resolve_axes(call.find<Ints>("axes").value_or(topi::axis_range(0, x.rank())), x);
  if (sizes.size() != axes.size()) fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<topi::Padding> padding(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = sizes[i] - x.shape()[axes[i]];
    padding[axes[i]] = {growth / 2, growth - growth / 2};
  }
  return topi::pad(x, padding, tir::int_constant(x.dtype(), 0));
}

Convert block_shuffle(Tensor (*shuffle)(const Tensor&, int64_t, topi::BlockOrder)) {
  return [shuffle](Call& call) {
    using topi::BlockOrder;
    return shuffle(call.input(0), call.required<int64_t>("blocksize"),
                   call.choice<BlockOrder>(
                       "mode", {{"DCR", BlockOrder::block_major}, {"CRD", BlockOrder::channel_major}}));
  };
}

}  // namespace

Operators movement_operators() {
  return {
      {"CenterCropPad", center_crop_pad, {1}},
      {"Concat", concat},
      {"DepthToSpace", block_shuffle(topi::depth_to_space)},
      {"Expand", [](Call& call) { return topi::expand(call.input(0), call.extents(1)); }, {1}},
      {"Flatten", [](Call& call) { return topi::flatten(call.input(0), call.integer("axis", 1)); }},
      {"Pad", pad, {1, 3}},
      {"Reshape", reshape, {1}},
      {"Slice", slice, {1, 2, 3, 4}},
      {"SpaceToDepth", block_shuffle(topi::space_to_depth)},
      {"Split", split, {1}},
      {"Squeeze", squeeze, {1}},
      {"Tile", [](Call& call) { return topi::tile(call.input(0), call.extents(1)); }, {1}},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze, {1}},
  };
}

}  // namespace heddle::importer
