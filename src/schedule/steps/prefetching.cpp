// Steps that add hints about what will be needed soon.

#include <algorithm>

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// No target's cache line is shorter.
constexpr int64_t prefetched_bytes = 64;
constexpr int64_t max_hints_per_step = 8;
constexpr int64_t max_hints_at_once = 64;

int64_t elements_per_hint(const Buffer& buffer) {
  return prefetched_bytes / static_cast<int64_t>(size_of(buffer.dtype()));
}

/// A hint may run off the end of its row, which spares the divisions.
Prefetch hint_at(const Buffer& buffer, const Expr& position) {
  Indices element(buffer.rank(), 0);
  if (!element.empty()) element.back() = position;
  return {buffer(element)};
}

/// Row-major, and in terms of the loops.
std::vector<Expr> positions_touched(const Block& block, const Buffer& buffer) {
  std::vector<Expr> positions;
  for (const Expr& access :
       concatenate(loads_in(block), map_to_vector(block.assignments, &Assignment::target))) {
    if (access->buffer == buffer)
      positions.push_back(substitute(flatten_indices(access->operands, buffer.shape()), bindings_of(block)));
  }
  return positions;
}

/// The one run of memory that holds all that an iteration of the loop at `site` reads.
Range run_read(Func& func, const Buffer& buffer, const Site& site) {
  std::vector<Access> accesses;
  for (const Site& reader : readers_of(func, {buffer})) {
    const auto depth = reader.depth_of(site.loop());
    if (!depth) continue;
    for (const Expr& position : positions_touched(reader.block(), buffer))
      accesses.push_back({{position}, reader.axes(*depth + 1)});
  }
  return touched_region({buffer.name(), buffer.dtype(), {element_count(buffer.shape())}}, accesses,
                        known_inside(site))[0];
}

}  // namespace

void Schedule::prefetch(const std::string& input, const Loop& ahead, const Loop& spread) {
  const Refusal refuse("prefetch {} ahead of loop {}", input, ahead.name);
  const Buffer buffer = find_buffer(func_, input);
  const Site outer = find_loop(func_, ahead.name);
  const Site inner = find_loop(func_, spread.name);
  const auto depth = inner.depth_of(outer.loop());
  if (!contains(func_.inputs, buffer)) refuse("it is not an input, so it may not be computed yet");
  if (!depth) refuse("loop {} is not inside it", spread.name);
  if (inner.loop().kind == LoopKind::vectorized) refuse("loop {} is vectorized", spread.name);
  refuse.unless_outside_instruction(inner);
  const std::vector<Site> readers = readers_of(func_, {buffer});
  if (std::ranges::none_of(readers,
                           [&](const Site& reader) { return reader.depth_of(outer.loop()).has_value(); }))
    refuse("nothing in the loop reads it");

  const Region box = region_read(func_, {buffer}, outer);
  const Range run = run_read(func_, buffer, outer);
  const Shape extents = map_to_vector(box, &Range::extent);
  const bool is_one_run = Analyzer().can_prove(run.extent <= element_count(extents));
  const auto next = [&](const Expr& start) {
    return substitute(start, {{outer.loop().var, outer.loop().var + 1}});
  };
  const std::vector<Axis> steps =
      concatenate(inner.axes(*depth + 1), {{inner.loop().var, inner.loop().extent}});
  const Expr per_step =
      simplify(ceil_div(is_one_run ? run.extent : element_count(extents), element_count(extents_of(steps))));
  const int64_t per_hint = elements_per_hint(buffer);
  const int64_t hints =
      std::min(heddle::ceil_div(per_step.as_int().value_or(1), per_hint), max_hints_per_step);
  for (int64_t hint = hints; hint-- > 0;) {
    const Expr position = flatten_indices(vars_of(steps), extents_of(steps)) * per_step + hint * per_hint;
    Indices element = unflatten_index(position, extents);
    for (size_t axis = 0; axis < box.size(); ++axis) element[axis] = next(box[axis].min) + element[axis];
    inner.loop().body.insert(inner.loop().body.begin(), is_one_run ? hint_at(buffer, next(run.min) + position)
                                                                   : Prefetch{buffer(element)});
  }
  trace_.push_back({"prefetch", {input, ahead.name, spread.name}});
}

void Schedule::prefetch_for(const std::string& block, const std::string& buffer, const Loop& loop) {
  const Refusal refuse("prefetch {} for block {}", buffer, block);
  const Buffer touched = find_buffer(func_, buffer);
  const Site site = find_block(func_, block);
  const Site outer = find_loop(func_, loop.name);
  const auto depth = site.depth_of(outer.loop());
  if (contains(func_.temporaries, touched)) refuse("it is not an input or an output");
  if (!depth) refuse("the block is not in loop {}", loop.name);
  if (outer.loop().kind == LoopKind::vectorized) refuse("loop {} is vectorized", loop.name);
  refuse.unless_outside_instruction(outer);
  const std::vector<Expr> positions = positions_touched(site.block(), touched);
  if (positions.empty()) refuse("the block does not touch it");

  // A vector is taken to need only the line that it starts in.
  const std::vector<Axis> axes = site.axes(*depth + 1);
  Shape extents = extents_of(axes);
  if (site.loops.back()->kind == LoopKind::vectorized) extents.back() = 1;
  const int64_t points = simplify(element_count(extents)).as_int().value_or(INT64_MAX);
  if (points > max_hints_at_once) refuse("it would take more than {} hints", max_hints_at_once);

  Body hints;
  Expr last;
  for (const Expr& position : positions) {
    for (int64_t point = 0; point < points && loads_in(position).empty(); ++point) {
      const Expr here = substitute(position, pair_up(vars_of(axes), unflatten_index(point, extents)));
      const auto gap = last.defined() ? simplify(here - last).as_int() : std::nullopt;
      if (gap >= 0 && gap < elements_per_hint(touched)) continue;
      hints.emplace_back(hint_at(touched, last = here));
    }
  }
  outer.loop().body.insert(outer.loop().body.begin(), hints.begin(), hints.end());
  trace_.push_back({"prefetch_for", {block, buffer, loop.name}});
}

}  // namespace heddle::schedule
