#include "topi/rules/gpu_products.h"

#include <algorithm>
#include <numeric>

#include "support/containers.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/compute.h"
#include "tir/extents.h"
#include "tir/rewrite.h"

namespace heddle::topi {

using namespace tir;

namespace {

void cache_matmul_operands(Schedule& s, const std::string& block) {
  const bool first_is_right = uses(loads_in(s.block(block))[0], s.block(block).iters[2].var);
  for (const size_t operand : {0, 1})
    s.cache_operand(block, operand, {0, 3, (operand == 0) == first_is_right ? size_t{2} : size_t{1}});
}

}  // namespace

std::vector<Var> depth_order(const RuleContext& context, const Block& block, int64_t run) {
  const std::vector<Axis> axes = axes_of(block, IterKind::reduction);
  std::vector<Var> depth = vars_of(axes);
  if (slides_window(block) && context.is_constant(match_contraction(block)->weights->buffer) &&
      axes[0].extent.as_int().value_or(1) % run == 0)
    std::ranges::rotate(depth, depth.begin() + 1);
  return depth;
}

std::vector<Expr> packable_operands(const RuleContext& context, const Block& block) {
  const Contraction match = *match_contraction(block);
  std::vector<Expr> operands{match.data, match.weights};
  std::erase_if(operands, [&](const Expr& operand) {
    return !context.is_constant(operand->buffer) || match.data->buffer == match.weights->buffer;
  });
  return operands;
}

void pack_operand(Schedule& s, const Expr& operand, const std::vector<Var>& depth, DepthPlace place) {
  std::vector<int> order(operand->operands.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int axis) {
    const std::optional<size_t> in_depth = index_of(depth, operand->operands[axis]);
    return std::pair(in_depth.has_value() == (place == DepthPlace::last), in_depth);
  });
  if (!std::ranges::is_sorted(order)) s.transform_layout(operand->buffer.name(), permutation_map(order));
}

void make_matmul(Schedule& s, const std::string& block, const std::vector<Var>& depth) {
  if (writes_output(s, s.block(block))) s.cache_write(block);
  const Contraction match = *match_contraction(s.block(block));
  // Neighbouring threads take neighbouring `v`, so that is the side along which the result is contiguous.
  const bool stores_along_rows = contains(match.rows, last_long_iterator(s.block(block)).value());
  const std::vector<Var> columns{match.column};
  regroup(s, block,
          {match.batch, stores_along_rows ? columns : match.rows, stores_along_rows ? match.rows : columns,
           depth});
  cache_matmul_operands(s, block);
}

void split_long_sum(const RuleContext& context, const std::string& block, const SumSharing& sharing) {
  constexpr int64_t side = 64;
  constexpr int64_t most_parts = 64;
  Schedule& s = context.s;
  const std::vector<Loop> loops = s.loops(block);
  const auto size = [&](size_t loop) { return planned_size(s.extent(loops[loop])); };
  const int64_t tiles = size(0) * heddle::ceil_div(size(1), side) * heddle::ceil_div(size(2), side);
  const int64_t multiprocessors = context.target.multiprocessors;
  const int64_t most = std::min({size(3) / sharing.shortest_part, 4 * multiprocessors / tiles, most_parts});
  // The workspace follows the upper bound.
  if (most < 2 || upper_bound(s.extent(loops[3])) > most_parts * size(3)) return;
  const bool pays = size(3) > 4 * sharing.shortest_part && 2 * tiles <= multiprocessors;
  const int64_t usual = pays ? std::min(most, 2 * multiprocessors / tiles) : 1;
  const int64_t parts = choose_power_of_two(s, "sum_parts", floor_power(usual), 1, most);
  if (parts == 1) return;

  const int64_t length = round_up(heddle::ceil_div(size(3), parts), sharing.deepest_step);
  s.pad(loops[3], length);
  const Loop part = s.split(loops[3], length)[0];
  s.reorder({part, loops[0], loops[1], loops[2]});
  const std::string partial = s.rfactor(part);
  const std::vector<Var> i = vars_of(axes_of(s.block(partial)));
  regroup(s, partial, {{i[3], i[0]}, {i[1]}, {i[2]}, {i[4]}});
  cache_matmul_operands(s, partial);
}

void pad_to_tile(Schedule& s, const Loop& loop, int64_t tile) {
  if (simplify(floor_mod(s.extent(loop), tile)).as_int() == 0) return;
  for (const std::string& copy : s.pad(loop, tile))
    s.compute_inline(writer_of(s, read_buffers(s.block(copy))[0]).value());
}

int64_t planned_count(const Block& block, const std::vector<Var>& iterators) {
  const std::vector<Axis> axes = axes_of(block);
  return planned_size(
      simplify(element_count(substitute(iterators, pair_up(vars_of(axes), extents_of(axes))))));
}

int64_t power_of_two_within(int64_t size, int64_t least, int64_t most) {
  return std::clamp(ceil_power(size), least, std::max(least, most));
}

int64_t choose_power_of_two(Schedule& s, const std::string& name, int64_t usual, int64_t least,
                            int64_t most) {
  std::vector<int64_t> candidates;
  for (int64_t value = least; value <= most; value *= 2) candidates.push_back(value);
  return s.choose(name, usual, candidates);
}

int64_t aligned_lanes(const Expr& access, const std::vector<Axis>& axes, const Var& var, int64_t most) {
  const Expr position = flatten_indices(access->operands, access->buffer.shape());
  const Expr& extent = std::ranges::find(axes, var, &Axis::var)->extent;
  for (int64_t lanes = most; lanes > 1; lanes /= 2) {
    const std::vector<Axis> digits{make_axis("run", ceil_div(extent, lanes)), make_axis("lane", lanes)};
    const Analyzer known(concatenate(axes, digits));
    const Expr index = known.simplify(substitute(position, {{var, digits[0].var * lanes + digits[1].var}}));
    if (is_index(index) && stride_of(index, digits[1].var) == 1 &&
        known.can_prove(eq(floor_mod(index - digits[1].var, lanes), 0)))
      return lanes;
  }
  return 1;
}

}  // namespace heddle::topi
