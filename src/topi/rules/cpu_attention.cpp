// Attention on a CPU. A block of rows meets a tile of keys at a time, so its scores stay in cache. They are
// kept with the rows along the vectors: the keys are then read as they lie, and the softmax sums across no
// lanes.

#include <algorithm>
#include <numeric>

#include "support/containers.h"
#include "support/math.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/rules/attention.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// A register tile is this many vectors wide.
constexpr int64_t panel_vectors = 2;

class AttentionRule {
 public:
  AttentionRule(const RuleContext& context, const AttentionStages& stages)
      : context_(context),
        s_(context.s),
        sizes_(s_, stages),
        lanes_(context.lanes(s_.block(stages.exps))),
        panel_(panel_vectors * lanes_),
        height_(context.target.vector_registers >= 32 ? 8 : 6),
        nest_(roll_attention(context, stages, choose_tile())) {}

  std::vector<std::string> apply() {
    const AttentionStages& stages = nest_.stages;
    const Loop score_tiles = tile_across(stages.scores);
    s_.compute_at(stages.products, score_tiles);
    sum_products();
    place_operand(stages.values, "attention_packs_values");
    place_operand(stages.keys, "attention_packs_keys");
    s_.compute_at(stages.queries, nest_.tasks.back());

    for (const std::string& name : nest_.blocks(s_)) {
      if (name == stages.scores || name == stages.products) continue;
      if (name == stages.sums) {
        sum_values();
      } else if (name == stages.queries) {
        s_.unroll(s_.split(s_.loops(name).back(), std::gcd<int64_t>(sizes_.depth, 8))[1]);
      } else if (contains(std::vector{stages.peak, stages.exps, stages.total}, name)) {
        run_along_rows(name);
      } else {
        vectorize_last_loop(name);
      }
    }
    if (nest_.follower) s_.reverse_compute_at(*nest_.follower, nest_.tasks.back());
    for (const std::string& name : {stages.queries, stages.products, stages.scores, stages.exps})
      put_rows_last(name);
    if (context_.is_worth_threads({stages.products, stages.sums})) {
      for (const Loop& loop : nest_.tasks) s_.parallel(loop);
    }
    return nest_.blocks(s_);
  }

 private:
  AttentionTile choose_tile() {
    const int64_t panels = heddle::ceil_div(typical_size(sizes_.rows), panel_);
    // With rows to spare for the threads, a block is a multiple of every register tile's height too.
    const bool has_many_rows = typical_size(sizes_.rows) >= 512;
    const int64_t most_rows = s_.choose("attention_rows", has_many_rows ? 96 : 64, {32, 64, 128});
    const int64_t rows = panel_ * even_part(panels, std::max<int64_t>(most_rows / panel_, 1));
    // A short tile wastes less where it is only partly real or visible.
    const auto length = sizes_.keys.as_int();
    const int64_t most_keys =
        s_.choose("attention_keys", length && !sizes_.hides_keys ? 256 : 64, {32, 64, 128, 256});
    const int64_t keys =
        length ? even_part(*length, most_keys) : std::min(most_keys, upper_bound(sizes_.keys));
    return {.rows = rows, .keys = keys, .row_unit = panel_, .width_unit = lanes_};
  }

  /// An operand that is only loaded is read where it lies, unless its rows would crowd a few sets of the
  /// cache.
  void place_operand(const std::string& stage, const std::string& parameter) {
    constexpr int64_t crowding_stride = 1024;
    const Block& block = s_.block(stage);
    const Expr& element = block.assignments[0].value;
    const bool lies_in_rows = element->op == Op::load && loads_in(element).size() == 1 &&
                              first_step(element, block.iters.back().var) == 1;
    if (!lies_in_rows ||
        s_.choose_flag(parameter, first_step(element, block.iters.end()[-2].var) % crowding_stride == 0)) {
      s_.compute_at(stage, nest_.steps);
    } else {
      s_.compute_inline(stage);
    }
  }

  void vectorize_last_loop(const std::string& block) {
    const Loop loop = s_.loops(block).back();
    const auto [vectors, lane] = s_.split(loop, std::min(panel_, s_.extent(loop).int_value()));
    s_.vectorize(lane);
    s_.partition(vectors);
  }

  /// Cuts a block of [row, key] into register tiles, and gives the loop whose iterations they are.
  Loop tile_across(const std::string& block) {
    const std::vector<Loop> loops = inner_loops(s_, block, 2);
    const auto [panels, tiles, in_panel, key] = s_.tile(loops[0], loops[1], panel_, height_);
    s_.reorder({key, in_panel});
    s_.unroll(key);
    s_.vectorize(in_panel);
    s_.partition(tiles);
    return tiles;
  }

  void sum_products() {
    const std::vector<Loop> loops = inner_loops(s_, nest_.stages.products, 3);
    const auto [steps, step] = s_.split(loops[2], std::gcd<int64_t>(sizes_.depth, 4));
    s_.reorder({steps, step, loops[1], loops[0]});
    s_.unroll(step);
    s_.unroll(loops[1]);
    s_.vectorize(loops[0]);
  }

  void sum_values() {
    const std::vector<Loop> loops = inner_loops(s_, nest_.stages.sums, 3);
    const auto [tiles, panels, row, in_panel] = s_.tile(loops[0], loops[1], height_, panel_);
    const auto [steps, step] = s_.split(loops[2], std::gcd<int64_t>(s_.extent(loops[2]).int_value(), 4));
    s_.reorder({panels, tiles, steps, step, row, in_panel});
    s_.unroll(step);
    s_.unroll(row);
    s_.vectorize(in_panel);
    s_.partition(tiles);
    s_.partition(panels);
    s_.cache_partial(nest_.stages.sums, steps);
  }

  void run_along_rows(const std::string& block) {
    const std::vector<Loop> loops = inner_loops(s_, block, 2);
    const auto [panels, in_panel] = s_.split(loops[0], panel_);
    s_.reorder({panels, loops[1], in_panel});
    s_.vectorize(in_panel);
  }

  /// Stores [row, x] as panels of rows.
  void put_rows_last(const std::string& block) {
    const Buffer buffer = written_buffers(s_.block(block))[0];
    s_.transform_layout(buffer.name(), make_index_map(buffer.rank(), [&](Indices i) {
                          const Expr row = i.end()[-2];
                          i.end()[-2] = floor_div(row, panel_);
                          return concatenate(i, {floor_mod(row, panel_)});
                        }));
  }

  const RuleContext& context_;
  Schedule& s_;
  const AttentionSizes sizes_;
  const int64_t lanes_;
  const int64_t panel_;
  const int64_t height_;  ///< Of a register tile.
  const AttentionNest nest_;
};

}  // namespace

std::vector<std::string> schedule_attention(const RuleContext& context, const AttentionStages& stages) {
  return AttentionRule(context, stages).apply();
}

}  // namespace heddle::topi
