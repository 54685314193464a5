// Reductions that are vectorized along their result: depthwise convolution, pooling, column sums.

#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

void unroll_taps(Schedule& s, const std::vector<Loop>& taps) {
  const int64_t max_unrolled_taps = s.choose("unrolled_taps", 9, {3, 25});
  int64_t unrolled = 1;
  for (size_t i = taps.size(); i-- > 0;) {
    unrolled *= s.extent(taps[i]).as_int().value_or(max_unrolled_taps + 1);
    if (unrolled > max_unrolled_taps) return;
    s.unroll(taps[i]);
  }
}

}  // namespace

void schedule_window(const RuleContext& context, const std::string& anchor, const std::string& follower) {
  Schedule& s = context.s;
  const Block block = s.block(anchor);
  const Var fastest = fastest_iterator(context, block, false, false).value();
  const Loop along = loop_of(s, anchor, fastest);
  const std::vector<Loop> taps = loops_of(s, anchor, vars_of(axes_of(block, IterKind::reduction)));
  std::vector<Loop> outer = loops_of(s, anchor, vars_of(axes_of(block, IterKind::spatial)));
  std::erase(outer, along);
  std::ranges::stable_partition(outer, [&](const Loop& loop) { return s.extent(loop).as_int() == 1; });

  // Neighbouring windows overlap, so a tile of them shares loads. Without any, a wider vector fills the tile.
  const int64_t registers = context.target.vector_registers;
  const int64_t accumulators =
      s.choose("accumulators", registers / 2, {registers / 8, registers / 4, 3 * registers / 4}) /
      std::ssize(block.assignments);
  const int64_t neighbours =
      outer.empty() || !slides_window(block)
          ? 1
          : even_part(typical_size(s.extent(outer.back())), std::max<int64_t>(accumulators, 1));
  const int64_t most_vectors = floor_power(std::clamp<int64_t>(accumulators / neighbours, 1, 4));
  const int64_t vectors = s.choose("vectors", most_vectors, {1, std::min<int64_t>(most_vectors, 2)});
  const int64_t width =
      std::min<int64_t>(vectors * context.lanes(block), ceil_power(typical_size(s.extent(along))));

  std::vector<Loop> tile;
  if (neighbours > 1) {
    const auto [tiles, neighbour] = s.split(outer.back(), neighbours);
    outer.back() = tiles;
    tile.push_back(neighbour);
  }
  const auto [strips, lane] = s.split(along, width);
  outer.insert(outer.end() - (neighbours > 1 && s.choose_flag("slide_innermost", false) ? 1 : 0), strips);
  s.reorder(concatenate(outer, taps, tile, {lane}));
  unroll_taps(s, taps);
  for (const Loop& loop : tile) s.unroll(loop);
  s.vectorize(lane);
  s.reverse_compute_at(follower, outer.back());
  for (const Assignment& sums : block.assignments) make_innermost(s, sums.target, fastest);

  // Each partitioned loop triples the code, so only the innermost ones are.
  for (size_t i = outer.size() - std::min<size_t>(outer.size(), 3); i < outer.size(); ++i)
    s.partition(outer[i]);
  if (context.is_worth_threads({anchor})) share_among_threads(s, outer);
}

}  // namespace heddle::topi
