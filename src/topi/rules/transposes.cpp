// An elementwise stage that reads along one axis and writes along another goes through a square tile, which
// is filled by rows and emptied by columns. The tile stays in registers.

#include <algorithm>

#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

constexpr int64_t least_side = 4;
constexpr int64_t least_elements = 2048;
/// A larger temporary would cost as much to pass through memory as the scattered stores do.
constexpr int64_t most_caches_copied = 16;
/// Each row of the tile repeats the formula.
constexpr int64_t max_formula_size = 400;

int64_t length_of(const Block& block, const Var& iterator) {
  return typical_size(std::ranges::find(block.iters, iterator, &Iter::var)->extent);
}

}  // namespace

std::optional<Crossing> crossing_of(const RuleContext& context, const Block& block) {
  if (block.combiner || block.assignments.size() != 1 ||
      typical_size(extents_of(axes_of(block))) < least_elements)
    return std::nullopt;
  const Expr& target = block.assignments[0].target;
  const auto read = fastest_iterator(context, block, false, false);
  if (!read || first_step(target, *read) == 1) return std::nullopt;
  for (const Iter& iter : block.iters) {
    if (first_step(target, iter.var) == 1 && typical_size(iter.extent) >= least_side)
      return Crossing{*read, iter.var};
  }
  return std::nullopt;
}

bool would_scatter(const RuleContext& context, const Block& follower) {
  const Expr& target = follower.assignments[0].target;
  const int64_t bytes = typical_size(target->buffer.shape()) * static_cast<int64_t>(size_of(target->dtype));
  return crossing_of(context, follower) && bytes <= most_caches_copied * context.target.l2_bytes;
}

bool schedule_transposition(const RuleContext& context, const std::string& name) {
  Schedule& s = context.s;
  const Block block = s.block(name);  // NOLINT(performance-unnecessary-copy-initialization): it moves.
  const auto crossing = crossing_of(context, block);
  if (!crossing || block.assignments[0].value->tree_size > max_formula_size) return false;
  const auto is_near = [&](const Expr& load) { return std::abs(first_step(load, crossing->written)) <= 2; };
  const auto side = floor_power(std::min<int64_t>(
      {context.lanes(block), length_of(block, crossing->read), length_of(block, crossing->written)}));
  if (side < least_side || std::ranges::all_of(loads_in(block), is_near)) return false;

  const std::vector<Var> iterators = vars_of(axes_of(block));
  const size_t read = *index_of(iterators, crossing->read);
  const size_t written = *index_of(iterators, crossing->written);
  const std::string store = s.cache_write(name);
  std::vector<Loop> loops = s.loops(store);
  const auto [row_tiles, row] = s.split(loops[read], side);
  const auto [column_tiles, column] = s.split(loops[written], side);
  loops[read] = row_tiles;
  loops[written] = column_tiles;
  const std::vector<Loop> outer =
      map_to_vector(by_falling_stride(iterators, block.assignments[0].target),
                    [&](const Var& var) { return loops[*index_of(iterators, var)]; });
  s.reorder(concatenate(outer, {row, column}));
  s.unroll(row);
  s.vectorize(column);
  s.partition(row_tiles);
  s.partition(column_tiles);

  s.compute_at(name, outer.back());
  std::vector<Loop> filling = loops_of(s, name, iterators);
  const Loop along = filling[read];
  s.unroll(filling[written]);
  std::erase(filling, along);
  s.reorder(concatenate(filling, {along}));
  s.vectorize(along);
  make_innermost(s, s.block(name).assignments[0].target, crossing->read);
  if (context.is_worth_threads({name})) share_among_threads(s, outer);
  return true;
}

}  // namespace heddle::topi
