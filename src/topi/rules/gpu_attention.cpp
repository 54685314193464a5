// Attention on a GPU, in the manner of FlashAttention-2. A block keeps its rows' sums and running peaks in
// registers while tiles of keys and values pass through shared memory. Every stage deals its rows out alike,
// so only lanes of one warp share a row, and they merge its peak and total by shuffles.
//
// With matrix instructions the stages are dealt out as those hold their results, and the weights go from one
// product to the next in registers. With plain threads they go through shared memory.

#include <algorithm>
#include <numeric>

#include "support/containers.h"
#include "support/math.h"
#include "tir/extents.h"
#include "tir/matrix_instructions.h"
#include "topi/rules/attention.h"
#include "topi/rules/gpu_matrices.h"

namespace heddle::topi {

using namespace tir;

namespace {

constexpr int64_t plain_threads = 128;
/// Deeper queries would not leave the sums enough registers.
constexpr int64_t deepest_queries_in_registers = 128;

const MatrixInstruction* instruction_for(const Schedule& s, const AttentionStages& stages,
                                         const Target& target) {
  for (const std::string& name : target.matrix_instructions) {
    const MatrixInstruction* instruction = find_matrix_instruction(name);
    const auto runs = [&](const std::string& product) {
      const Block& block = s.block(product);
      return match_term(*instruction, block.assignments[0].value, {block.iters.end()[-3].var},
                        {block.iters.end()[-2].var})
          .has_value();
    };
    if (instruction != nullptr && runs(stages.products) && runs(stages.sums)) return instruction;
  }
  return nullptr;
}

class AttentionRule {
 public:
  AttentionRule(const RuleContext& context, const AttentionStages& stages)
      : context_(context),
        s_(context.s),
        target_(context.target),
        sizes_(s_, stages),
        instruction_(instruction_for(s_, stages, target_)) {
    instruction_ != nullptr ? plan_for_instruction(stages) : plan_for_threads(stages);
    nest_ = roll_attention(context, stages, tile_);
  }

  std::vector<std::string> apply() {
    const AttentionStages& stages = nest_.stages;
    const std::string held =
        holds_queries() ? s_.cache_read(stages.products, result_of(stages.queries).name()) : "";
    s_.compute_at(stages.products, nest_.steps);
    if (holds_queries()) s_.compute_at(held, nest_.tasks.back());

    for (const std::string& name : nest_.blocks(s_)) {
      if (name == stages.products || name == stages.sums) {
        multiply(name, name == stages.products ? scores_ : sums_);
      } else if (name == held) {
        deal(name, instruction_->left.columns);
      } else {
        deal(name, contains(std::vector{stages.scores, stages.peak, stages.exps, stages.total}, name)
                       ? scores_
                       : sums_);
      }
    }
    if (nest_.follower) s_.reverse_compute_at(*nest_.follower, nest_.tasks.back());
    fill(stages.queries, nest_.tasks.back());
    fill(stages.keys, nest_.steps);
    if (turns_values()) {
      fill_window(context_, *instruction_, stages.values, {OperandFill::Way::in_patches, patch_width},
                  nest_.steps, threads_);
    } else {
      fill(stages.values, nest_.steps);
    }
    if (instruction_ == nullptr || instruction_->left.columns != scores_)
      swizzle(stages.exps, tile_.keys, 32);

    s_.pipeline(nest_.steps, windows_);
    s_.partition(nest_.steps);
    for (const Loop& loop : nest_.tasks) s_.bind(loop, LoopKind::blocks);
    return nest_.blocks(s_);
  }

 private:
  bool holds_queries() const {
    return instruction_ != nullptr && sizes_.depth <= deepest_queries_in_registers;
  }
  bool turns_values() const { return instruction_ != nullptr && !reads_across_rows(target_, *instruction_); }
  Buffer result_of(const std::string& block) const { return written_buffers(s_.block(block))[0]; }
  int64_t element_bytes(const std::string& block) const {
    return static_cast<int64_t>(size_of(result_of(block).dtype()));
  }

  /// Takes fewer keys, windows and then rows until the tiles fit in shared memory.
  void fit(const AttentionStages& stages, int64_t fewest_keys, int64_t fewest_rows) {
    const int64_t key_bytes = round_up(sizes_.depth, tile_.depth_unit) * element_bytes(stages.keys);
    const int64_t padding = turns_values() ? patch_padding(*instruction_) : 0;
    const int64_t value_bytes =
        (round_up(sizes_.width, tile_.width_unit) + padding) * element_bytes(stages.values);
    const bool shares_weights =
        instruction_ == nullptr || instruction_->left.columns != instruction_->result.columns;
    const auto overflows = [&] {
      const int64_t queries = tile_.rows * key_bytes;
      const int64_t weights = shares_weights ? tile_.rows * tile_.keys * element_bytes(stages.exps) : 0;
      const int64_t step = weights + windows_ * tile_.keys * (key_bytes + value_bytes);
      return (holds_queries() ? std::max(queries, step) : queries + step) > target_.shared_limit();
    };
    // Shorter tiles cost less than waiting for each.
    while (overflows() && windows_ > 1 && tile_.keys > 2 * fewest_keys) tile_.keys /= 2;
    while (overflows() && windows_ > 1) --windows_;
    while (overflows() && tile_.keys > fewest_keys) tile_.keys /= 2;
    while (overflows() && tile_.rows > fewest_rows) tile_.rows /= 2;
    tile_.row_unit = tile_.rows;
  }

  int64_t choose_keys(int64_t preferred, int64_t fewest) {
    const int64_t keys = s_.choose("attention_keys", preferred, {16, 32, 64, 128});
    return std::max(std::min(keys, ceil_power(std::min(upper_bound(sizes_.keys), keys))), fewest);
  }

  void plan_for_instruction(const AttentionStages& stages) {
    const MatrixInstruction& instruction = *instruction_;
    const int64_t head = std::max(sizes_.depth, sizes_.width);
    const int64_t tiles = ceil_power(heddle::ceil_div(planned_size(sizes_.rows), instruction.m));
    // Taller tiles load the keys less often, but leave fewer blocks to fill the card.
    const bool is_plentiful =
        planned_size(element_count(sizes_.batch)) * (tiles / 8) >= target_.multiprocessors;
    // A warp has no registers for two tiles of wide heads, so those get more warps.
    const bool wants_more_warps = is_plentiful && head > 64 && head <= 128;
    const int64_t warps = std::min(tiles, s_.choose("attention_warps", wants_more_warps ? 8 : 4, {2, 4, 8}));
    const int64_t each =
        s_.choose("attention_tiles_per_warp", head <= 64 && is_plentiful ? 2 : 1, {1, head <= 128 ? 2 : 1});
    const int64_t fewest_keys = std::lcm(instruction.n, instruction.k);
    windows_ = s_.choose("attention_stages", 2, {1, 3});
    tile_ = {.rows = std::min(tiles, warps * each) * instruction.m,
             .keys = choose_keys(head <= 128 ? 64 : 32, fewest_keys),
             .depth_unit = instruction.k,
             .width_unit = instruction.n};
    fit(stages, fewest_keys, instruction.m);
    warps_ = std::min(warps, tile_.rows / instruction.m);
    threads_ = warps_ * target_.warp_size;
    rows_ = instruction.result.rows;
    scores_ = sums_ = instruction.result.columns;
  }

  void plan_for_threads(const AttentionStages& stages) {
    constexpr int64_t fewest_lanes = 8;
    constexpr int64_t most_lanes = 32;
    const int64_t row_lanes = std::min(ceil_power(planned_size(sizes_.rows)), plain_threads / fewest_lanes);
    const int64_t each = s_.choose("attention_rows_per_thread", sizes_.width <= 128 ? 2 : 1, {1, 4});
    int64_t lanes = std::min(plain_threads / row_lanes, most_lanes);
    const int64_t run = std::min<int64_t>(ceil_power(heddle::ceil_div(sizes_.width, lanes)),
                                          target_.vector_lanes(result_of(stages.values).dtype()));
    windows_ = s_.choose("attention_stages", 1, {2});
    tile_ = {.rows = std::min(row_lanes * each, ceil_power(planned_size(sizes_.rows))),
             .keys = choose_keys(32, fewest_lanes),
             .depth_unit = target_.vector_lanes(result_of(stages.keys).dtype()),
             .width_unit = lanes * run};
    fit(stages, fewest_lanes, row_lanes);
    lanes = std::min(lanes, tile_.keys);
    threads_ = plain_threads;
    rows_ = {.lanes = row_lanes, .stride = lanes};
    scores_ = {.lanes = lanes};
    sums_ = {.run = run, .lanes = lanes};
  }

  /// Gives each warp its rows, and returns the loop over those.
  Loop share_among_warps(const Loop& rows) {
    if (instruction_ == nullptr) return rows;
    const auto [warp, own] = s_.split(rows, tile_.rows / warps_);
    s_.bind_digit(warp, target_.warp_size);
    return own;
  }

  /// Deals out a block's rows, and its columns if it has any.
  void deal(const std::string& block, const Distribution& columns) {
    const std::vector<Loop> loops =
        inner_loops(s_, block, s_.block(block).iters.size() - sizes_.batch.size());
    s_.distribute(share_among_warps(loops[0]), rows_);
    if (loops.size() > 1) s_.distribute(loops[1], columns);
  }

  void multiply(const std::string& block, const Distribution& columns) {
    const std::vector<Loop> loops = inner_loops(s_, block, 3);
    if (instruction_ != nullptr) return s_.tensorize(share_among_warps(loops[0]), instruction_->name);
    const auto [steps, step] = s_.split(loops[2], std::gcd<int64_t>(s_.extent(loops[2]).int_value(), 4));
    s_.reorder({steps, step, loops[0], loops[1]});
    s_.unroll(step);
    s_.distribute(loops[0], rows_);
    s_.distribute(loops[1], columns);
  }

  /// Has all the threads copy a tile of an operand into shared memory, in the widest accesses.
  void fill(const std::string& stage, const Loop& at) {
    s_.compute_at(stage, at);
    const std::vector<Loop> loops = inner_loops(s_, stage, 2);
    const int64_t length = s_.extent(loops[1]).int_value();
    const auto [vectors, lane] =
        s_.split(loops[1], std::gcd<int64_t>(length, target_.vector_lanes(result_of(stage).dtype())));
    // Neighbours move on to the next row once they have met every bank.
    constexpr int64_t vectors_in_all_banks = 8;
    const int64_t count = s_.extent(vectors).int_value();
    const auto [bands, in_band] =
        s_.split(vectors, count % vectors_in_all_banks == 0 ? vectors_in_all_banks : count);
    s_.reorder({bands, loops[0]});
    s_.unroll(share_out(s_, {bands, loops[0], in_band}, threads_));
    s_.vectorize(lane);
    // A chunk is what the lanes that read together take from one row.
    swizzle(stage, length,
            instruction_ == nullptr ? target_.vector_bytes
                                    : instruction_->left.columns.neighbours() * element_bytes(stage));
  }

  void swizzle(const std::string& stage, int64_t row_length, int64_t chunk_bytes) {
    const Buffer tile = result_of(stage);
    if (row_length * element_bytes(stage) % chunk_bytes == 0)
      s_.transform_layout(tile.name(), swizzle_map(tile.rank(), row_length, tile.dtype(), chunk_bytes));
  }

  const RuleContext& context_;
  Schedule& s_;
  const Target& target_;
  const AttentionSizes sizes_;
  const MatrixInstruction* const instruction_;  ///< Null for plain threads.
  AttentionTile tile_;
  int64_t windows_ = 1;  ///< For each of the keys and the values.
  int64_t warps_ = 1;
  int64_t threads_ = 1;
  Distribution rows_;
  Distribution scores_;  ///< How the keys are dealt out.
  Distribution sums_;    ///< How the columns of the result are.
  AttentionNest nest_;
};

}  // namespace

std::vector<std::string> schedule_gpu_attention(const RuleContext& context, const AttentionStages& stages) {
  return AttentionRule(context, stages).apply();
}

}  // namespace heddle::topi
