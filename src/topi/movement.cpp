#include "topi/movement.h"

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/assumptions.h"
#include "topi/elementwise.h"
#include "topi/functions.h"

namespace heddle::topi {
namespace {

/// Larger than any extent, yet safe to add to one. Models write "to the end" as the largest integer.
constexpr int64_t beyond_any_extent = int64_t{1} << 60;

bool is_negative(const Expr& value) { return tir::Analyzer().can_prove(value < 0); }

bool may_be_extents(const Shape& shape) {
  return std::ranges::all_of(shape, [](const Expr& extent) { return may_hold(extent >= 0); });
}

/// Refuses numbers whose sums could wrap around to something plausible.
void require_moderate(const std::vector<Expr>& amounts) {
  for (const Expr& amount : amounts) {
    const int64_t value = amount.as_int().value_or(0);
    if (value < -most_elements || value > most_elements)
      fail("{} is out of range: the limit is 2^48 elements", value);
  }
}

void require_extents(const Shape& shape) {
  require_moderate(shape);
  if (!may_be_extents(shape)) fail("shape {} has a negative extent", shape_text(shape));
}

std::vector<size_t> long_axes(const Shape& shape) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_one(shape[axis])) axes.push_back(axis);
  }
  return axes;
}

std::vector<Expr> pick(const std::vector<Expr>& items, const std::vector<size_t>& positions) {
  return map_to_vector(positions, [&](size_t position) { return items[position]; });
}

/// The lengths of the shortest prefixes of two shapes that have equally many elements.
std::pair<size_t, size_t> first_common_factor(const Shape& a, const Shape& b) {
  for (size_t in_a = 1; in_a <= a.size(); ++in_a) {
    for (size_t in_b = 1; in_b <= b.size(); ++in_b) {
      if (is_same_extent(element_count(subrange(a, 0, in_a)), element_count(subrange(b, 0, in_b))))
        return {in_a, in_b};
    }
  }
  return {a.size(), b.size()};
}

/// The indices in shape `to` of the element that has `indices` in shape `from`.
Indices reindex(const Indices& indices, const Shape& from, const Shape& to) {
  if (to.empty()) return {};
  const auto [in_from, in_to] = first_common_factor(from, to);
  const Expr position = flatten_indices(subrange(indices, 0, in_from), subrange(from, 0, in_from));
  return concatenate(unflatten_index(position, subrange(to, 0, in_to)),
                     reindex(subrange(indices, in_from), subrange(from, in_from), subrange(to, in_to)));
}

/// A negative bound counts from the end.
Expr slice_position(const Expr& bound, const Expr& extent) {
  const Expr safe = bound.as_int() ? clamp(bound, -beyond_any_extent, beyond_any_extent) : bound;
  return simplify(select(safe < 0, safe + extent, safe));
}

/// `a - b`, taken inside any minimum or maximum, where its terms can cancel: the last 4 of n are min(4, n).
Expr difference(const Expr& a, const Expr& b) {
  using tir::Op;
  constexpr int64_t largest_expanded = 32;
  if (a->tree_size + b->tree_size > largest_expanded) return simplify(a - b);
  if (a->op == Op::min || a->op == Op::max)
    return simplify(apply(a->op, {difference(a->operands[0], b), difference(a->operands[1], b)}));
  if (b->op != Op::min && b->op != Op::max) return simplify(a - b);
  const Op opposite = b->op == Op::min ? Op::max : Op::min;
  return simplify(apply(opposite, {difference(a, b->operands[0]), difference(a, b->operands[1])}));
}

/// Bisects, so that the depth stays small with many parts. `starts` has each part's offset.
Expr concat_element(std::span<const Tensor> parts, std::span<const Expr> starts, int axis, const Indices& i) {
  if (parts.size() == 1) return parts[0](replaced(i, axis, i[axis] - starts[0]));
  const size_t half = parts.size() / 2;
  return if_then_else(i[axis] < starts[half], concat_element(parts.first(half), starts, axis, i),
                      concat_element(parts.subspan(half), starts.subspan(half), axis, i));
}

Shape padded_shape(const Tensor& x, const std::vector<Padding>& padding) {
  require_rank(x, static_cast<int>(padding.size()));
  for (const auto& [begin, end] : padding) require_moderate({begin, end});
  Shape shape;
  for (size_t axis = 0; axis < padding.size(); ++axis)
    shape.push_back(simplify(padding[axis].begin + x.shape()[axis] + padding[axis].end));
  if (!may_be_extents(shape)) fail("the pads remove more than there is: {}", describe(x));
  return shape;
}

bool may_add_elements(const Expr& amount) { return !is_negative(amount - 1); }

Expr border_index(const Expr& index, const Expr& extent, Border border) {
  if (is_one(extent)) return 0;
  if (border == Border::edge) return clamp(index, 0, extent - 1);
  if (border == Border::wrap) return floor_mod(index, extent);
  const Expr period = (extent - 1) * 2;
  const Expr phase = floor_mod(index, period);
  return min(phase, period - phase);
}

void require_block(const Tensor& x, int64_t block) {
  require_rank(x, 4);
  if (block < 1 || block > INT32_MAX) fail("{} is not a possible block size", block);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape result = simplified(shape);
  require_extents(result);
  if (!may_agree(element_count(x.shape()), element_count(result)))
    fail("cannot reshape to {}: {}", shape_text(result), describe(x));
  const std::vector<size_t> result_axes = long_axes(result);
  const std::vector<size_t> source_axes = long_axes(x.shape());
  return compute("reshape", result, [&](const Indices& i) {
    if (is_empty(result)) return tir::int_constant(x.dtype(), 0);
    const Indices moved =
        reindex(pick(i, result_axes), pick(result, result_axes), pick(x.shape(), source_axes));
    Indices source(x.rank(), Expr(0));
    for (size_t k = 0; k < moved.size(); ++k) source[source_axes[k]] = moved[k];
    return x(source);
  });
}

Tensor flatten(const Tensor& x, int64_t axis) {
  const int first = axis == x.rank() ? x.rank() : resolve_axis(axis, x);
  return reshape(x,
                 {element_count(subrange(x.shape(), 0, first)), element_count(subrange(x.shape(), first))});
}

Tensor squeeze(const Tensor& x, const Ints& axes) {
  const Ints dropped = resolve_axes(axes, x);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!contains(dropped, axis)) {
      shape.push_back(x.shape()[axis]);
    } else if (!may_agree(x.shape()[axis], 1)) {
      fail("axis {} does not have size 1: {}", axis, describe(x));
    }
  }
  return reshape(x, shape);
}

Tensor unsqueeze(const Tensor& x, const Ints& axes) {
  Ints added = resolve_axes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(added);
  Shape shape = x.shape();
  for (const int64_t axis : added) shape = inserted(shape, axis, 1);
  return reshape(x, shape);
}

Tensor transpose(const Tensor& x, const Ints& permutation) {
  if (!std::ranges::is_permutation(permutation, axis_range(0, x.rank())))
    fail("[{}] is not a permutation of the axes: {}", join(permutation), describe(x));
  const Shape shape = map_to_vector(permutation, [&](int64_t axis) { return x.shape()[axis]; });
  return compute("transpose", shape, [&](const Indices& i) {
    Indices source(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) source[permutation[axis]] = i[axis];
    return x(source);
  });
}

Tensor expand(const Tensor& x, const Shape& shape) {
  require_extents(shape);
  Shape wanted = simplified(shape);
  // A 1 leaves an axis as it is, and so must a symbol in a run where it is 1.
  for (size_t back = 1; back <= std::min(wanted.size(), x.shape().size()); ++back) {
    const Expr& own = x.shape()[x.shape().size() - back];
    Expr& extent = wanted[wanted.size() - back];
    if (own.as_int() && !is_one(own) && may_hold(eq(extent, own) || eq(extent, 1))) extent = own;
  }
  const auto both = broadcast_shapes(x.shape(), wanted);
  if (!both) fail("cannot broadcast to {}: {}", shape_text(shape), describe(x));
  return compute("expand", *both, [&](const Indices& i) { return broadcast_load(x, i); });
}

Tensor tile(const Tensor& x, const Shape& repeats) {
  require_moderate(repeats);
  if (std::ssize(repeats) != x.rank() || !may_be_extents(repeats))
    fail("cannot repeat {} times: {}", shape_text(repeats), describe(x));
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape.push_back(simplify(x.shape()[axis] * repeats[axis]));
  return compute("tile", shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!is_one(repeats[axis])) i[axis] = floor_mod(i[axis], x.shape()[axis]);
    }
    return x(i);
  });
}

Tensor slice(const Tensor& x, const std::vector<SliceAxis>& slices) {
  const Ints axes = resolve_axes(map_to_vector(slices, &SliceAxis::axis), x);
  Shape shape = x.shape();
  Indices starts(x.rank(), Expr(0));
  Ints steps(x.rank(), 1);
  for (size_t k = 0; k < slices.size(); ++k) {
    const int64_t axis = axes[k];
    const int64_t step = std::clamp(slices[k].step, -beyond_any_extent, beyond_any_extent);
    if (step == 0) fail("the step along axis {} is 0", axis);
    const Expr& extent = x.shape()[axis];
    // A bound is clamped only on the side where the slice would not be empty anyway.
    const Expr start = max(slice_position(slices[k].start, extent), 0);
    const Expr stop = slice_position(slices[k].end, extent);
    starts[axis] = simplify(step > 0 ? start : min(start, extent - 1));
    const Expr end = simplify(step > 0 ? min(stop, extent) : max(stop, -1));
    const Expr distance = step > 0 ? difference(end, starts[axis]) : difference(starts[axis], end);
    shape[axis] = simplify(max(ceil_div(distance, std::abs(step)), 0));
    // A window that moves is never wider than its bounds say, which the clamps would hide.
    if (!slices[k].start.as_int() && !slices[k].end.as_int() && step > 0) {
      const auto width = simplify(slices[k].end - slices[k].start).as_int();
      if (width >= 0) shape[axis] = simplify(min(shape[axis], ceil_div(Expr(*width), step)));
    }
    if (!is_one(shape[axis])) steps[axis] = step;
  }
  return compute("slice", shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = i[axis] * steps[axis] + starts[axis];
    return x(i);
  });
}

std::vector<Tensor> split(const Tensor& x, int64_t axis, const Shape& sizes) {
  const int along = resolve_axis(axis, x);
  require_moderate(sizes);
  std::vector<Tensor> parts;
  Expr start = 0;
  for (const Expr& size : simplified(sizes)) {
    parts.push_back(compute("split", replaced(x.shape(), along, size),
                            [&](const Indices& i) { return x(replaced(i, along, i[along] + start)); }));
    start = simplify(start + size);
  }
  if (!may_be_extents(sizes) || !may_agree(start, x.shape()[along]))
    fail("cannot split axis {} into {}: {}", axis, shape_text(sizes), describe(x));
  return parts;
}

Tensor concat(const std::vector<Tensor>& parts, int64_t axis) {
  require_same_dtype(parts);
  const Tensor& first = parts.at(0);
  const int along = resolve_axis(axis, first);
  std::vector<Tensor> filled;
  std::vector<Expr> starts;
  Expr total = 0;
  for (const Tensor& part : parts) {
    if (part.rank() != first.rank() ||
        !may_agree(replaced(part.shape(), along, 0), replaced(first.shape(), along, 0))) {
      fail("shapes differ outside axis {}: {}", axis, describe({first, part}));
    }
    if (part.shape()[along].as_int() == 0) continue;
    filled.push_back(part);
    starts.push_back(total);
    total = simplify(total + part.shape()[along]);
  }
  if (filled.empty()) return first;
  return compute("concat", replaced(first.shape(), along, total),
                 [&](const Indices& i) { return concat_element(filled, starts, along, i); });
}

Tensor pad(const Tensor& x, const std::vector<Padding>& padding, const Expr& fill) {
  const Shape shape = padded_shape(x, padding);
  const auto is_none = [](const Padding& axis) { return axis.begin.as_int() == 0 && axis.end.as_int() == 0; };
  if (std::ranges::all_of(padding, is_none)) return x;
  return compute("pad", shape, [&](Indices i) {
    Expr is_inside = tir::boolean(!is_empty(x.shape()));
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = i[axis] - padding[axis].begin;
      if (may_add_elements(padding[axis].begin)) is_inside = is_inside && 0 <= i[axis];
      if (may_add_elements(padding[axis].end)) is_inside = is_inside && i[axis] < x.shape()[axis];
    }
    return if_then_else(is_inside, x(i), fill);
  });
}

Tensor pad_with_border(const Tensor& x, const std::vector<Padding>& padding, Border border) {
  // Elements are removed first, so the border is made of those that remain.
  const std::vector<Padding> removed = map_to_vector(
      padding, [](const Padding& axis) { return Padding{min(axis.begin, 0), min(axis.end, 0)}; });
  const Shape kept = padded_shape(x, removed);
  const Shape shape = padded_shape(x, padding);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (kept[axis] != shape[axis] && !may_hold(kept[axis] > 0 || eq(element_count(shape), 0)))
      fail("there are no elements to pad with: {}", describe(x));
  }
  return compute("pad", shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const auto& [begin, end] = padding[axis];
      if (may_add_elements(begin) || may_add_elements(end))
        i[axis] = border_index(i[axis] - max(begin, 0), kept[axis], border);
      i[axis] = i[axis] - removed[axis].begin;
    }
    return x(i);
  });
}

Tensor depth_to_space(const Tensor& x, int64_t block, BlockOrder order) {
  require_block(x, block);
  const Shape& in = x.shape();
  if (!may_agree(floor_mod(in[1], block * block), 0))
    fail("the channels do not fill blocks of {0} by {0}: {1}", block, describe(x));
  const Shape shape = simplified({in[0], floor_div(in[1], block * block), in[2] * block, in[3] * block});
  return compute("depth_to_space", shape, [&](const Indices& i) {
    const Expr in_block = floor_mod(i[2], block) * block + floor_mod(i[3], block);
    const Expr channel =
        order == BlockOrder::block_major ? in_block * shape[1] + i[1] : i[1] * (block * block) + in_block;
    return x(i[0], channel, floor_div(i[2], block), floor_div(i[3], block));
  });
}

Tensor space_to_depth(const Tensor& x, int64_t block, BlockOrder order) {
  require_block(x, block);
  const Shape& in = x.shape();
  if (!may_agree(floor_mod(in[2], block), 0) || !may_agree(floor_mod(in[3], block), 0))
    fail("the image does not divide into blocks of {0} by {0}: {1}", block, describe(x));
  const Shape shape =
      simplified({in[0], in[1] * (block * block), floor_div(in[2], block), floor_div(in[3], block)});
  return compute("space_to_depth", shape, [&](const Indices& i) {
    const bool is_block_major = order == BlockOrder::block_major;
    const Expr channel = is_block_major ? floor_mod(i[1], in[1]) : floor_div(i[1], block * block);
    const Expr in_block = is_block_major ? floor_div(i[1], in[1]) : floor_mod(i[1], block * block);
    return x(i[0], channel, i[2] * block + floor_div(in_block, block),
             i[3] * block + floor_mod(in_block, block));
  });
}

}  // namespace heddle::topi
