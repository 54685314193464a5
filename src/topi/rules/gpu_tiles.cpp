// Kernels that pass tiles through shared memory: matmul, convolution and transpose.

#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"
#include "topi/rules/gpu_stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

constexpr int64_t banks = 32;
constexpr int64_t results_per_thread = 4;  // Along each side.

/// Has all the threads of a block fill a tile `[batch, row, column]` in shared memory, once in each iteration
/// of `at`. If its source is contiguous down the rows, threads run that way, and `padding` after each row
/// keeps them on different banks.
void fill_tile(Schedule& s, const std::string& stage, const Loop& at, int64_t threads, int64_t columns,
               int64_t padding) {
  const Block block = s.block(stage);
  const auto runs_along = [&](size_t axis) {
    return std::ranges::any_of(
        main_loads(block), [&](const Expr& load) { return first_step(load, block.iters[axis].var) == 1; });
  };
  const bool runs_down = runs_along(1) && !runs_along(2);
  s.compute_at(stage, at);
  const std::vector<Loop> loops =
      map_to_vector(block.iters, [&](const Iter& iter) { return loop_of(s, stage, iter.var); });
  const std::vector<Loop> order =
      runs_down ? std::vector{loops[2], loops[1]} : std::vector{loops[1], loops[2]};
  s.reorder(order);
  s.unroll(share_out(s, order, threads));
  for (const Buffer& tile : written_buffers(block)) {
    s.transform_layout(tile.name(), make_index_map(3, [&](const Indices& i) {
                         return Indices{
                             i[0], floor_div(i[2], columns),
                             i[1] * (columns + (runs_down ? padding : 0)) + floor_mod(i[2], columns)};
                       }));
  }
}

int64_t power_of_two_for(int64_t size, int64_t limit) { return std::min(ceil_power(size), limit); }

/// One side of a block's tile.
struct Side {
  int64_t each;
  int64_t threads;

  Side(int64_t extent, int64_t most_each, int64_t most_threads)
      : each(power_of_two_for(extent, most_each)),
        threads(power_of_two_for(heddle::ceil_div(extent, each), most_threads)) {}
  int64_t length() const { return each * threads; }
};

}  // namespace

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

void cache_matmul_operands(Schedule& s, const std::string& block) {
  const bool first_is_right = uses(loads_in(s.block(block))[0], s.block(block).iters[2].var);
  for (const size_t operand : {0, 1})
    s.cache_operand(block, operand, {0, 3, (operand == 0) == first_is_right ? size_t{2} : size_t{1}});
}

std::vector<std::string> schedule_gpu_matmul(const RuleContext& context, const std::string& anchor,
                                             const std::string& follower) {
  Schedule& s = context.s;
  const Block block = s.block(anchor);
  const std::vector<Loop> loops = s.loops(anchor);
  const int64_t most_threads = choose_threads_per_block(s);
  const int64_t sum_per_step = s.choose("sum_per_step", 8, {4, 16});
  const Side u(planned_size(s.extent(loops[1])), s.choose("rows_per_thread", results_per_thread, {2, 8}),
               s.choose("threads_down", 16, {4, 8, 32}));
  const Side v(planned_size(s.extent(loops[2])), s.choose("columns_per_thread", results_per_thread, {2, 8}),
               std::min<int64_t>(most_threads / u.threads, 64));
  const int64_t padding = std::max(banks / sum_per_step, results_per_thread);  // Vectors stay aligned.

  const auto [u_blocks, v_blocks, u_in_block, v_in_block] =
      s.tile(loops[1], loops[2], u.length(), v.length());
  const auto [u_threads, v_threads, u_own, v_own] = s.tile(u_in_block, v_in_block, u.each, v.each);
  const auto [steps, in_step] = s.split(loops[3], sum_per_step);
  s.reorder({steps, u_threads, v_threads, in_step, u_own, v_own});
  s.bind(s.fuse({u_threads, v_threads}), LoopKind::thread_x);
  s.unroll(in_step);
  s.unroll(u_own);
  s.vectorize(v_own);
  s.reverse_compute_at(follower, v_blocks);
  // With the thread as an axis of its own, each thread's sums are seen to be its own, and stay in registers.
  s.transform_layout(block.assignments[0].target->buffer.name(), make_index_map(3, [&](const Indices& i) {
                       return Indices{i[0], floor_div(i[1], u.each), floor_div(i[2], v.each),
                                      floor_mod(i[1], u.each), floor_mod(i[2], v.each)};
                     }));

  std::vector<std::string> copies;
  for (const Expr& operand : loads_in(block)) {
    const bool is_left =
        operand->buffer.shape()[2] == block.iters[1].extent && !uses(operand, block.iters[2].var);
    const Side& side = is_left ? u : v;
    copies.push_back(writer_of(s, operand->buffer).value());
    fill_tile(s, copies.back(), steps, u.threads * v.threads, side.length(), padding);
  }
  for (const Loop& loop : {loops[0], u_blocks, v_blocks}) s.bind(loop, LoopKind::blocks);
  for (const Loop& loop : {u_blocks, v_blocks, steps}) s.partition(loop);
  return copies;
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
