// Finding the stages of attention in a kernel, and the loops that all targets share.

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "support/containers.h"
#include "tir/compute.h"
#include "tir/rewrite.h"
#include "topi/rules/attention.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// Follows the reads of blocks back to their writers.
class Tracer {
 public:
  Tracer(const Schedule& s, size_t batch_rank) : s_(s), batch_rank_(batch_rank) {}

  /// The stage that `reader` loads at the batch's iterators and then at those of `positions` past them, if
  /// there is just one which passes `test`.
  const Block* source(const Block* reader, const std::vector<size_t>& positions,
                      bool (*test)(const Block&)) const {
    if (reader == nullptr || batch_rank_ + std::ranges::max(positions) >= reader->iters.size())
      return nullptr;
    Indices element = vars_of(axes_of(*reader));
    element.resize(batch_rank_);
    for (const size_t position : positions) element.push_back(reader->iters[batch_rank_ + position].var);
    std::vector<const Block*> found;
    for (const Expr& load : loads_in(*reader)) {
      const auto name = load->operands == element ? writer_of(s_, load->buffer) : std::nullopt;
      if (name && is_private(s_.block(*name)) && test(s_.block(*name))) found.push_back(&s_.block(*name));
    }
    return found.size() == 1 ? found[0] : nullptr;
  }

 private:
  bool is_private(const Block& block) const {
    return block.assignments.size() == 1 && !writes_output(s_, block);
  }

  const Schedule& s_;
  const size_t batch_rank_;
};

bool is_elementwise(const Block& block) { return !block.combiner; }
bool is_row_sum(const Block& block) {
  return block.combiner && is_sum(*block.combiner) && axes_of(block, IterKind::reduction).size() == 1;
}
bool is_product(const Block& block) {
  return is_row_sum(block) && block.assignments[0].value->op == Op::mul && loads_in(block).size() == 2;
}
bool is_finite_peak(const Block& block) {
  return block.combiner && block.combiner->merged[0]->op == Op::max &&
         std::isfinite(block.combiner->identity[0]->value.real);
}

std::optional<AttentionStages> match_from(const Schedule& s, const Block& ratio) {
  if (ratio.combiner || ratio.iters.size() < 2 || writes_output(s, ratio)) return std::nullopt;
  const Tracer tracer(s, ratio.iters.size() - 2);
  const Block* sums = tracer.source(&ratio, {0, 1}, is_product);
  const Block* total = tracer.source(&ratio, {0}, is_row_sum);
  const Block* weights = tracer.source(sums, {0, 2}, is_elementwise);
  const Block* values = tracer.source(sums, {2, 1}, is_elementwise);
  const Block* exps = tracer.source(weights, {0, 1}, is_elementwise);
  const Block* peak = tracer.source(exps, {0}, is_finite_peak);
  const Block* scores = tracer.source(peak, {0, 1}, is_elementwise);
  const Block* products = tracer.source(scores, {0, 1}, is_product);
  const Block* queries = tracer.source(products, {0, 2}, is_elementwise);
  const Block* keys = tracer.source(products, {1, 2}, is_elementwise);
  if (queries == nullptr || keys == nullptr || values == nullptr ||
      tracer.source(total, {0, 1}, is_elementwise) != exps ||
      tracer.source(exps, {0, 1}, is_elementwise) != scores || !keys->iters.back().extent.as_int() ||
      !values->iters.back().extent.as_int())
    return std::nullopt;
  for (const Block* block : {queries, keys, values, products, scores, peak, exps, total, weights, sums}) {
    if (readers_of(s, block->name).size() != (block == scores || block == exps ? 2 : 1)) return std::nullopt;
  }
  return AttentionStages{queries->name, keys->name,  values->name,  products->name, scores->name, peak->name,
                         exps->name,    total->name, weights->name, sums->name,     ratio.name};
}

/// If a step has put a padded copy between `stage` and its reader, makes that copy the stage.
void merge_into_copy(Schedule& s, std::string& stage, const std::string& reader) {
  const std::vector<std::string> readers = readers_of(s, stage);
  if (contains(readers, reader)) return;
  s.compute_inline(stage);
  stage = readers[0];
}

void pad_to_tiles(Schedule& s, AttentionStages& stages, const AttentionTile& tile) {
  const AttentionSizes sizes(s, stages);
  const auto loop = [&](const std::string& block, size_t position) {
    return s.loops(block)[sizes.batch.size() + position];
  };
  // Inlining drops the iterators that have one value, so all that will grow does so first.
  for (const std::string& block : {stages.queries, stages.products, stages.scores, stages.peak, stages.exps,
                                   stages.total, stages.weights, stages.sums, stages.ratio})
    s.grow(loop(block, 0), tile.row_unit);
  s.grow(loop(stages.keys, 0), tile.keys);
  s.grow(loop(stages.products, 1), tile.keys);
  if (sizes.depth % tile.depth_unit != 0) s.pad(loop(stages.products, 2), tile.depth_unit);
  if (sizes.width % tile.width_unit != 0) s.pad(loop(stages.sums, 1), tile.width_unit);
  s.grow(loop(stages.ratio, 1), tile.width_unit);
  merge_into_copy(s, stages.queries, stages.products);
  merge_into_copy(s, stages.keys, stages.products);
  merge_into_copy(s, stages.values, stages.sums);
}

std::optional<std::string> follower_of(const RuleContext& context, const std::string& ratio) {
  const std::vector<std::string> readers = readers_of(context.s, ratio);
  if (readers.empty()) return std::nullopt;
  const std::vector<std::string> names = block_names(context.s);
  const std::vector<std::string> between(std::ranges::find(names, ratio),
                                         std::ranges::find(names, readers[0]));
  const auto any_block = [](const RuleContext&, const Block&) { return true; };
  return anchor_of(context, context.s.block(readers[0]), between, any_block) == ratio
             ? std::optional(readers[0])
             : std::nullopt;
}

}  // namespace

std::optional<AttentionStages> match_attention(const Schedule& s) {
  const std::vector<const Block*> blocks = blocks_in(s.func().body);
  if (std::ranges::none_of(blocks, [](const Block* block) { return is_finite_peak(*block); }))
    return std::nullopt;
  for (const Block* block : blocks) {
    if (auto stages = match_from(s, *block)) return stages;
  }
  return std::nullopt;
}

AttentionSizes::AttentionSizes(const Schedule& s, const AttentionStages& stages)
    : batch(extents_of(axes_of(s.block(stages.scores)))),
      rows(batch.end()[-2]),
      keys(batch.back()),
      depth(s.block(stages.keys).iters.back().extent.int_value()),
      width(s.block(stages.values).iters.back().extent.int_value()),
      hides_keys(s.block(stages.scores).assignments[0].value->op == Op::if_then_else) {
  batch.resize(batch.size() - 2);
}

std::vector<std::string> AttentionNest::blocks(const Schedule& s) const {
  std::vector<std::string> names = block_names(s);
  std::erase_if(names, [&](const std::string& name) { return !contains(s.loops(name), tasks[0]); });
  return names;
}

AttentionNest roll_attention(const RuleContext& context, AttentionStages stages, const AttentionTile& tile) {
  Schedule& s = context.s;
  pad_to_tiles(s, stages, tile);
  s.compute_inline(stages.weights);
  inline_stages(context,
                {stages.queries, stages.keys, stages.values, stages.scores, stages.exps, stages.ratio});
  const std::optional<std::string> follower = follower_of(context, stages.ratio);

  std::vector<Loop> tasks = s.loops(stages.ratio);
  tasks.pop_back();
  tasks.back() = s.split(tasks.back(), tile.rows)[0];
  for (const std::string& block : {stages.total, stages.sums, stages.exps, stages.peak})
    s.compute_at(block, tasks.back());
  const Loop steps = s.roll(stages.peak, tile.keys);
  merge_into_copy(s, stages.scores, stages.peak);
  merge_into_copy(s, stages.values, stages.sums);
  s.compute_at(stages.scores, steps);
  return {std::move(stages), std::move(tasks), steps, follower};
}

std::vector<Loop> inner_loops(const Schedule& s, const std::string& block, size_t count) {
  const std::vector<Loop> loops = s.loops(block);
  return {loops.end() - static_cast<std::ptrdiff_t>(count), loops.end()};
}

}  // namespace heddle::topi
