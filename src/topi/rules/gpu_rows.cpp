// Reductions on a GPU, with whatever follows them along the same rows: softmax, the norms, sums, pooling.
//
// A group of threads takes each row: one thread if the rows lie side by side in memory, else part of a warp,
// a warp, or a whole block, by its length. Each thread reads its part of the row in every phase, and the
// loops are unrolled so that the part is loaded once and stays in registers. A row of symbolic length is read
// again in each phase, from the cache.

#include "support/containers.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/rules/gpu_stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// With fewer rows than this, one thread for each would leave most of a GPU idle.
constexpr int64_t many_rows = 1024;

struct Group {
  int64_t threads = 1;
  int64_t lanes = 1;
};

Expr size_of_axes(const Block& block, IterKind kind) {
  return element_count(extents_of(axes_of(block, kind)));
}

bool reads_along_its_sum(const Block& block) {
  const std::vector<Var> reduced = vars_of(axes_of(block, IterKind::reduction));
  return !slides_window(block) && std::ranges::any_of(main_loads(block), [&](const Expr& load) {
    return std::ranges::any_of(reduced, [&](const Var& var) { return first_step(load, var) == 1; });
  });
}

Group group_for(const RuleContext& context, const Expr& row, int64_t widest_lanes) {
  const int64_t lanes = Analyzer().can_prove(eq(floor_mod(row, widest_lanes), 0)) ? widest_lanes : 1;
  const int64_t length = planned_size(row);
  const auto one_vector_each = ceil_power(length / lanes);
  const auto enough_registers = ceil_power(heddle::ceil_div(length, elements_in_registers));
  const int64_t most = std::min(one_vector_each, max_threads_per_row);
  const int64_t usual =
      std::min(std::max(std::min<int64_t>(one_vector_each, context.target.warp_size), enough_registers),
               max_threads_per_row);
  return {choose_near(context.s, "row_threads", usual, most), lanes};
}

/// An operand that all rows share, such as a norm's scale, stays in registers while a group takes rows in
/// turn. That is worth doing as far as it leaves enough groups to fill a GPU.
int64_t rows_per_group(const Block& last, int64_t rows) {
  constexpr int64_t enough_groups = 512;
  constexpr int64_t most_rows = 32;
  const bool shares_operand = std::ranges::any_of(loads_in(last), [&](const Expr& load) {
    return !uses(load, last.iters[0].var) && uses(load, last.iters[1].var);
  });
  return shares_operand ? std::clamp<int64_t>(rows / enough_groups, 1, most_rows) : 1;
}

/// Splits a row so that neighbouring threads take neighbouring vectors. Gives the steps and the place within
/// one.
std::array<Loop, 2> split_row(Schedule& s, const Loop& row, const Group& group) {
  const auto length = s.extent(row).as_int();
  const bool fits_in_registers = length && *length <= group.threads * elements_in_registers;
  const auto [steps, place] = s.split(row, group.threads * group.lanes);
  if (fits_in_registers) s.unroll(steps);
  return {steps, place};
}

void deal_to_threads(Schedule& s, const Loop& steps, const Loop& place, const Group& group) {
  const auto [thread, lane] = s.split(place, group.lanes);
  s.reorder({thread, steps, lane});
  s.bind(thread, LoopKind::thread_x);
  s.vectorize(lane);
}

void reduce_across_threads(Schedule& s, const std::string& block, const Group& group) {
  const auto [steps, place] = split_row(s, s.loops(block).back(), group);
  const std::string partial = s.rfactor(place);
  // The thread loop goes outermost, around the initialisation too.
  deal_to_threads(s, steps, place, group);
  for (const Buffer& sums : written_buffers(s.block(partial))) {
    s.transform_layout(sums.name(), make_index_map(2, [&](const Indices& i) {
                         return Indices{i[0], floor_div(i[1], group.lanes), floor_mod(i[1], group.lanes)};
                       }));
  }
  const auto [thread, lane] = s.split(s.loops(block).back(), group.lanes);
  s.bind(thread, LoopKind::thread_x);
  s.unroll(lane);
}

/// The iterators of `block` that run along the rows of the trace's root.
std::vector<Var> row_iterators(const Block& block, const AxisTrace& trace) {
  for (const Assignment& assignment : block.assignments) {
    const auto map = trace.maps.find(assignment.target->buffer);
    if (map != trace.maps.end())
      return map_to_vector(trace.rows,
                           [&](size_t row) { return assignment.target->operands[*map->second[row]]; });
  }
  return map_to_vector(trace.rows, [&](size_t row) { return block.iters[row].var; });
}

}  // namespace

std::vector<std::string> schedule_gpu_rows(const RuleContext& context, const std::string& last,
                                           const std::vector<std::string>& unplaced) {
  Schedule& s = context.s;
  const AxisTrace trace(s.func(), s.block(last), [&](const Block& block) {
    return contains(unplaced, block.name) && !match_contraction(block);
  });
  const Shape shape = extents_of(axes_of(s.block(last)));
  const Expr all_rows = element_count(map_to_vector(trace.rows, [&](size_t row) { return shape[row]; }));
  const int64_t rows = planned_size(all_rows);
  std::vector<std::string> candidates = unplaced;
  std::erase_if(candidates, [&](const std::string& name) {
    return !s.block(name).combiner ||
           !Analyzer().can_prove(eq(size_of_axes(s.block(name), IterKind::spatial), all_rows));
  });
  std::vector<std::string> reductions = row_producers(s, last, trace, candidates);
  if (reductions.empty()) return {};

  Expr length = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    length = contains(trace.rows, axis) ? length : length * shape[axis];
  for (const std::string& name : reductions)
    length = std::ranges::max(length, size_of_axes(s.block(name), IterKind::reduction), {}, planned_size);
  const bool shares_rows =
      reads_along_its_sum(s.block(reductions.back())) ||
      planned_size(length) >= (rows < many_rows ? threads_per_block : longest_serial_sum);
  const Group group = shares_rows
                          ? group_for(context, length, access_lanes(context, concatenate(reductions, {last})))
                          : Group{};

  for (const std::string& name : reductions) {
    const Block block = s.block(name);
    const std::vector<Var> along = row_iterators(block, trace);
    regroup(
        s, name,
        {concatenate(along, other_iterators(block, along)), vars_of(axes_of(block, IterKind::reduction))});
  }
  const std::vector<Var> along = row_iterators(s.block(last), trace);
  regroup(s, last, {along, other_iterators(s.block(last), along)});

  const std::vector<Loop> loops = s.loops(last);
  const int64_t rows_per_block =
      group.threads > context.target.warp_size
          ? 1
          : std::clamp<int64_t>(upper_bound(all_rows), 1, choose_threads_per_block(s) / group.threads);
  const auto [groups, row] = s.split(loops[0], group.threads == 1 ? 1 : rows_per_group(s.block(last), rows));
  const auto [blocks, in_block] = s.split(groups, rows_per_block);
  for (const std::string& name : reductions) s.compute_at(name, row);
  s.bind(blocks, LoopKind::blocks);
  s.bind(in_block, LoopKind::thread_y);
  s.partition(blocks);
  if (group.threads == 1) return reductions;

  for (const std::string& name : reductions) reduce_across_threads(s, name, group);
  if (s.extent(loops[1]).as_int() != 1) {
    const auto [steps, place] = split_row(s, loops[1], group);
    deal_to_threads(s, steps, place, group);
  }
  return reductions;
}

}  // namespace heddle::topi
