// Elementwise stages and reductions along rows: softmax, the norms, and anything that no other rule takes.

#include "support/containers.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// Independent accumulators, which hide the latency of an addition and slow the growth of rounding error.
constexpr int64_t vectors_per_sum = 4;

/// One of a block's own loops, and the iterator that it drives.
struct Dimension {
  Var iterator;
  Loop loop;
  bool reduces;
};

/// Whether stepping `outer` is the same as running off the end of `inner`, wherever the block uses them.
bool are_contiguous(const Block& block, const Var& outer, const Var& inner, const Expr& inner_extent) {
  const Analyzer known(axes_of(block));
  Substitution accesses;
  for (const Expr& access :
       concatenate(loads_in(block), map_to_vector(block.assignments, &Assignment::target))) {
    const Expr position = known.simplify(flatten_indices(access->operands, access->buffer.shape()));
    const auto outer_stride = stride_of(position, outer);
    const auto inner_stride = stride_of(position, inner);
    if (!outer_stride || !inner_stride || !known.can_prove(eq(*outer_stride, inner_extent * *inner_stride)))
      return false;
    accesses[access] = make_var("element", access->dtype);
  }
  return std::ranges::none_of(block.assignments, [&](const Assignment& one) {
    return uses_any(substitute(one.value, accesses), std::array{outer, inner});
  });
}

/// Halves a reduction loop of a power-of-two extent with vector operations until little is left.
void merge_lanes(Schedule& s, const std::string& block, int64_t width, int lanes) {
  for (const int64_t narrower : {lanes, 4}) {
    if (narrower >= width) continue;
    const auto [halves, lane] = s.split(s.loops(block).back(), narrower);
    s.rfactor(lane);
    s.unroll(halves);
    s.vectorize(lane);
    width = narrower;
  }
  s.unroll(s.loops(block).back());
}

void vectorize_sum(const RuleContext& context, const std::string& block, const Loop& along, int lanes) {
  Schedule& s = context.s;
  const auto width = std::min<int64_t>(vectors_per_sum * lanes, floor_power(typical_size(s.extent(along))));
  const auto [steps, lane] = s.split(along, width);
  s.rfactor(lane);
  s.partition(steps);
  s.vectorize(lane);
  merge_lanes(s, block, width, lanes);
}

/// Vectorizes a block along its loops `dimensions`, which it alone is in. Returns the spatial loops outside
/// that.
std::vector<Loop> vectorize_stage(const RuleContext& context, const std::string& name,
                                  std::vector<Dimension> dimensions) {
  Schedule& s = context.s;
  Block block = s.block(name);
  const int lanes = context.lanes(block);
  const auto length = [&](const Dimension& dimension) { return typical_size(s.extent(dimension.loop)); };
  for (Iter& iter : block.iters) {
    const auto dimension = std::ranges::find(dimensions, iter.var, &Dimension::iterator);
    if (dimension == dimensions.end() || length(*dimension) == 1) iter.extent = 1;
  }
  const auto fastest = fastest_iterator(context, block, true, true);
  block = s.block(name);

  const Expr guide =
      block.combiner && !loads_in(block).empty() ? loads_in(block).back() : block.assignments[0].target;
  const std::vector<Var> order = by_falling_stride(map_to_vector(dimensions, &Dimension::iterator), guide);
  std::ranges::sort(dimensions, {}, [&](const Dimension& dimension) {
    return std::tuple(length(dimension) > 1, dimension.iterator == fastest, dimension.reduces,
                      index_of(order, dimension.iterator));
  });
  s.reorder(map_to_vector(dimensions, &Dimension::loop));

  std::optional<Dimension> inner;
  if (fastest) {
    inner = dimensions.back();
    dimensions.pop_back();
    while (!dimensions.empty() && dimensions.back().reduces == inner->reduces &&
           are_contiguous(block, dimensions.back().iterator, inner->iterator, s.extent(inner->loop))) {
      inner->loop = s.fuse({dimensions.back().loop, inner->loop});
      dimensions.pop_back();
    }
  }
  std::vector<Loop> spatial;
  std::vector<Loop> reduced;
  for (const Dimension& dimension : dimensions)
    (dimension.reduces ? reduced : spatial).push_back(dimension.loop);
  s.reorder(concatenate(spatial, reduced));
  if (!inner) return spatial;
  if (inner->reduces) {
    vectorize_sum(context, name, inner->loop, lanes);
    return spatial;
  }

  const int64_t width =
      std::min<int64_t>(block.combiner ? vectors_per_sum * lanes : lanes, ceil_power(length(*inner)));
  auto [vectors, lane] = s.split(inner->loop, width);
  const int64_t elements = typical_size(s.extent(vectors)) * width;
  const int64_t elements_per_task = elements < 4096 ? 2048 : s.choose("task_elements", 2048, {512, 8192});
  if (elements >= 2 * elements_per_task) {
    const auto [chunks, rest] = s.split(vectors, elements_per_task / width);
    spatial.push_back(chunks);
    vectors = rest;
  }
  s.reorder(concatenate({vectors}, reduced, {lane}));
  s.partition(vectors);
  s.vectorize(lane);
  return spatial;
}

/// The end of a short row's reduction is one long chain of dependent steps. Taking several rows through each
/// stage in turn lets the processor overlap their chains.
int64_t rows_at_once(const RuleContext& context, const std::vector<std::string>& stages,
                     const std::vector<Loop>& rows) {
  constexpr int64_t elements_at_once = 2048;
  constexpr int64_t least_groups = 16;
  Schedule& s = context.s;
  const int64_t row_count =
      typical_size(map_to_vector(rows, [&](const Loop& loop) { return s.extent(loop); }));
  int64_t length = 1;
  for (const std::string& stage : stages)
    length = std::max(length, typical_size(extents_of(axes_of(s.block(stage)))) / row_count);
  const int64_t available = typical_size(s.extent(rows.back()));
  const int64_t most =
      std::clamp<int64_t>(std::min(elements_at_once / length, row_count / least_groups), 1, 8);
  return choose_near(s, "rows_at_once", even_part(available, most), available);
}

std::vector<Dimension> dimensions_of(const Schedule& s, const std::string& block) {
  return map_to_vector(s.block(block).iters, [&](const Iter& iter) {
    return Dimension{iter.var, loop_of(s, block, iter.var), iter.kind == IterKind::reduction};
  });
}

}  // namespace

void vectorize_alone(const RuleContext& context, const std::string& block) {
  vectorize_stage(context, block, dimensions_of(context.s, block));
}

std::vector<std::string> schedule_rows(const RuleContext& context, const std::string& last,
                                       const std::vector<std::string>& unplaced) {
  Schedule& s = context.s;
  const Block block = s.block(last);
  const AxisTrace trace(s.func(), s.block(last));
  std::vector<Dimension> inner = dimensions_of(s, last);
  const bool wants_threads = context.is_worth_threads({last});
  const bool has_rows = trace.has_reduction && !trace.rows.empty();
  std::vector<std::string> producers =
      has_rows ? row_producers(s, last, trace, unplaced) : std::vector<std::string>{};
  if (producers.empty()) {
    if (schedule_transposition(context, last)) return {};
    const std::vector<Loop> outer = vectorize_stage(context, last, inner);
    if (wants_threads) share_among_threads(s, outer);
    return {};
  }

  const auto fastest = fastest_iterator(context, block, true, true);
  std::vector<Loop> rows;
  const std::vector<Var> order =
      by_falling_stride(map_to_vector(trace.rows, [&](size_t row) { return block.iters[row].var; }),
                        block.assignments[0].target);
  for (const Var& iterator : order) {
    const auto dimension = std::ranges::find(inner, iterator, &Dimension::iterator);
    if (iterator == fastest && block.iters.size() > trace.rows.size() && !block.combiner) {
      // Rows that lie side by side in memory are handled a vector of them at a time.
      const auto [groups, within] = s.split(dimension->loop, vectors_per_sum * context.lanes(block));
      rows.push_back(groups);
      dimension->loop = within;
    } else {
      rows.push_back(dimension->loop);
      inner.erase(dimension);
    }
  }
  if (const int64_t together =
          inner.size() + rows.size() == block.iters.size() ? rows_at_once(context, producers, rows) : 1;
      together > 1) {
    const auto [groups, within] = s.split(rows.back(), together);
    rows.back() = groups;
    inner.push_back({order.back(), within, false});
  }
  s.reorder(concatenate(rows, map_to_vector(inner, &Dimension::loop)));
  for (const std::string& producer : producers) s.compute_at(producer, rows.back());
  s.partition(rows.back());
  if (context.is_worth_threads(concatenate(producers, {last}))) share_among_threads(s, rows);
  vectorize_stage(context, last, inner);
  for (const std::string& producer : producers) vectorize_alone(context, producer);
  return producers;
}

}  // namespace heddle::topi
