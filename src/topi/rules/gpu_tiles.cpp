// Passing tiles through shared memory, and the transpose, which does nothing else.

#include "support/containers.h"
#include "tir/rewrite.h"
#include "topi/rules/gpu_products.h"

namespace heddle::topi {

using namespace tir;

void fill_tile(Schedule& s, const std::string& stage, const Loop& at, int64_t threads, int64_t columns,
               int64_t padding, int64_t most_lanes) {
  const Block block = s.block(stage);
  const auto runs_along = [&](size_t axis) {
    return std::ranges::any_of(
        main_loads(block), [&](const Expr& load) { return first_step(load, block.iters[axis].var) == 1; });
  };
  const bool runs_down = runs_along(1) && !runs_along(2);
  s.compute_at(stage, at);
  const std::vector<Loop> loops =
      map_to_vector(block.iters, [&](const Iter& iter) { return loop_of(s, stage, iter.var); });
  std::vector<Loop> order = runs_down ? std::vector{loops[2], loops[1]} : std::vector{loops[1], loops[2]};
  s.reorder(order);
  const int64_t lanes = runs_along(2) ? aligned_lanes(main_loads(block)[0], axes_of(block),
                                                      block.iters[2].var, std::min(most_lanes, columns))
                                      : 1;
  if (lanes > 1) {
    const auto [vectors, lane] = s.split(loops[2], lanes);
    s.vectorize(lane);
    order[1] = vectors;
  } else if (runs_down && most_lanes > 1 && s.extent(loops[1]).int_value() * padding > banks) {
    // A warp that went further down would come round to the same banks.
    const auto [runs, in_run] = s.split(loops[1], banks / padding);
    s.reorder(order = {runs, loops[2], in_run});
  }
  s.unroll(share_out(s, order, threads));
  for (const Buffer& tile : written_buffers(block)) {
    s.transform_layout(tile.name(), make_index_map(3, [&](const Indices& i) {
                         return Indices{
                             i[0], floor_div(i[2], columns),
                             i[1] * (columns + (runs_down ? padding : 0)) + floor_mod(i[2], columns)};
                       }));
  }
}

bool schedule_gpu_transpose(const RuleContext& context, const std::string& block) {
  constexpr int64_t shortest_side = 8;
  Schedule& s = context.s;
  const Block original = s.block(block);
  const std::vector<Expr> loads = main_loads(original);
  const auto written = last_long_iterator(original);
  if (!written || loads.empty() || std::abs(first_step(loads[0], *written)) < shortest_side) return false;
  const auto read = std::ranges::find_if(original.iters, [&](const Iter& iter) {
    return planned_size(iter.extent) >= shortest_side && first_step(loads[0], iter.var) == 1;
  });
  if (read == original.iters.end()) return false;

  const std::string store = s.cache_write(block);
  const std::vector<Var> sides{read->var, *written};
  const std::vector<std::vector<Var>> groups{other_iterators(original, sides), {sides[0]}, {sides[1]}};
  const Substitution in_store = pair_up(vars_of(axes_of(original)), vars_of(axes_of(s.block(store))));
  regroup(s, block, groups);
  regroup(s, store,
          map_to_vector(groups, [&](const std::vector<Var>& group) { return substitute(group, in_store); }));

  const std::vector<Loop> loops = s.loops(store);
  const auto [row_blocks, column_blocks, row, column] = s.tile(loops[1], loops[2], banks, banks);
  const int64_t threads = choose_threads_per_block(s);
  s.unroll(share_out(s, {row, column}, threads));
  fill_tile(s, block, column_blocks, threads, banks, 1);
  for (const Loop& loop : {loops[0], row_blocks, column_blocks}) s.bind(loop, LoopKind::blocks);
  return true;
}

}  // namespace heddle::topi
