// Matmul and convolution on matrix units. A block takes a tile of the result, and each warp a part of that:
//
//   blocks for batch, tile
//     pipelined for step
//       fill both windows
//       for warp: sums += left * right     tensorized
//     for slice of the tile's rows
//       for warp: shared = sums
//       for thread: follower(shared)       along whole rows

#include "topi/rules/gpu_matrices.h"

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/compute.h"
#include "tir/extents.h"
#include "tir/rewrite.h"

namespace heddle::topi {

using namespace tir;

namespace {

constexpr int64_t shortest_side = 16;
constexpr int64_t longest_side = 128;
/// Below this, a tile is mostly waiting for its operands.
constexpr int64_t efficient_side = 64;
constexpr int64_t most_sums_in_thread = 128;
/// Sums are 4 bytes wide, whatever the operands are.
constexpr int64_t sum_bytes = 4;

/// The target's instructions for a sum in which `rows` and `columns` each move one operand, the preferred
/// first.
std::vector<const MatrixInstruction*> instructions_for(const Target& target, const Block& block,
                                                       const std::vector<Var>& rows,
                                                       const std::vector<Var>& columns) {
  std::vector<const MatrixInstruction*> found;
  for (const std::string& name : target.matrix_instructions) {
    const MatrixInstruction* instruction = find_matrix_instruction(name);
    if (instruction != nullptr && match_term(*instruction, block.assignments[0].value, rows, columns))
      found.push_back(instruction);
  }
  return found;
}

/// The rows or the columns of the result.
struct Side {
  size_t axis = 0;  ///< Of the block.
  int64_t size = 0;
  int64_t tile = 0;
  int64_t warps = 1;
  OperandFill fill;

  int64_t tiles() const { return heddle::ceil_div(size, tile); }
  int64_t in_warp() const { return tile / warps; }
};

class MatrixRule {
 public:
  MatrixRule(const RuleContext& context, const std::string& anchor, std::string follower)
      : context_(context),
        s_(context.s),
        block_(s_.block(anchor)),
        loops_(s_.loops(anchor)),
        follower_(std::move(follower)) {
    orient();
    const auto instructions = instructions_for(context.target, block_, {block_.iters[rows_.axis].var},
                                               {block_.iters[columns_.axis].var});
    const int64_t side =
        s_.choose("instruction_rows", instructions[0]->m, map_to_vector(instructions, &MatrixInstruction::m));
    instruction_ = *std::ranges::find(instructions, side, &MatrixInstruction::m);
    for (Side* one : {&rows_, &columns_})
      one->fill = plan_fill(context.target, *instruction_, s_.block(copy_of(*one)));
    choose_tile();
    choose_warps();
    choose_steps();
  }

  std::vector<std::string> apply() {
    std::vector<std::string> placed{copy_of(rows_), copy_of(columns_)};
    pad_to_tiles();
    const std::string staging = s_.cache_read(follower_, written_buffers(block_)[0].name());

    const auto [row_tiles, rows] = s_.split(loops_[rows_.axis], rows_.tile);
    const auto [column_tiles, columns] = s_.split(loops_[columns_.axis], columns_.tile);
    const auto [slice, slice_rows] = s_.split(rows, rows_.tile / slices_);
    const auto [step, depth] = s_.split(loops_[3], depth_);
    const std::vector<Loop> grid = concatenate({loops_[0]}, order_tiles(row_tiles, column_tiles));
    s_.reorder(concatenate(grid, {step, slice, slice_rows, columns, depth}));
    s_.reverse_compute_at(staging, grid.back());
    finish_in_slices(staging, grid.size());

    const auto [own_rows, own_columns] = share_among_warps(slice_rows, columns, {slice});
    s_.tensorize(s_.fuse({slice, own_rows}), instruction_->name);
    for (const Side* side : {&rows_, &columns_}) {
      placed.push_back(copy_of(*side));
      fill_window(context_, *instruction_, placed.back(), side->fill, step, threads());
    }
    s_.pipeline(step, stages_);
    for (const Loop& loop : grid) s_.bind(loop, LoopKind::blocks);
    return placed;
  }

 private:
  int64_t threads() const { return rows_.warps * columns_.warps * instruction_->threads(); }
  int64_t operand_bytes() const { return static_cast<int64_t>(size_of(instruction_->operand_type())); }
  int64_t sum_length() const { return planned_size(block_.iters[3].extent); }

  /// The block that copies a side's operand.
  std::string copy_of(const Side& side) const {
    const Block& block = s_.block(block_.name);
    const std::vector<Expr> loads = loads_in(block);
    const bool is_first = uses(loads[0], block.iters[2].var) == (side.axis == 2);
    return writer_of(s_, loads[is_first ? 0 : 1]->buffer).value();
  }

  /// The columns are the side along which the follower's result is contiguous.
  void orient() {
    constexpr int64_t sums_in_vector = 4;
    const Block& follower = s_.block(follower_);
    const Buffer sums = written_buffers(block_)[0];
    const std::vector<Expr> loads = loads_in(follower);
    const Expr& read = *std::ranges::find(loads, sums, [](const Expr& load) { return load->buffer; });
    const std::vector<Axis> axes = axes_of(block_, IterKind::spatial);
    const Inverse inverse = invert(axes_of(follower), read->operands, sums.shape(), vars_of(axes)).value();
    const Expr stored =
        substitute(follower.assignments[0].target, pair_up(vars_of(axes_of(follower)), inverse.values));
    const auto is_contiguous = [&](size_t axis) {
      return axes[axis].extent.as_int() != 1 && first_step(stored, axes[axis].var) == 1;
    };
    columns_.axis = is_contiguous(1) && !is_contiguous(2) ? 1 : 2;
    rows_.axis = 3 - columns_.axis;
    for (Side* side : {&rows_, &columns_}) side->size = planned_size(axes[side->axis].extent);
    stored_lanes_ = aligned_lanes(stored, axes, axes[columns_.axis].var, sums_in_vector);
  }

  /// The largest that leaves few multiprocessors idle.
  void choose_tile() {
    constexpr int64_t long_sum = 512;
    const int64_t least = std::max(shortest_side, instruction_->m);
    const int64_t batch = planned_size(block_.iters[0].extent);
    const int64_t smallest_worth_halving = sum_length() >= long_sum ? efficient_side : longest_side;
    for (Side* side : {&rows_, &columns_}) side->tile = power_of_two_within(side->size, least, longest_side);
    while (batch * rows_.tiles() * columns_.tiles() <= context_.target.multiprocessors / 2) {
      Side& longer = rows_.tile >= columns_.tile ? rows_ : columns_;
      if (longer.tile < smallest_worth_halving) break;
      longer.tile /= 2;
    }
    const auto choose_side = [&](const std::string& name, Side& side, int64_t most) {
      side.tile = choose_power_of_two(s_, name, std::min(side.tile, most), std::max(least, side.tile / 2),
                                      std::min(most, power_of_two_within(side.size, least, 4 * side.tile)));
    };
    choose_side("tile_rows", rows_, 2 * longest_side);
    choose_side("tile_columns", columns_, rows_.tile > longest_side ? longest_side : 2 * longest_side);
  }

  void choose_warps() {
    constexpr int64_t usual_warps = 4;
    constexpr int64_t most_warps = 8;
    const int64_t least_side = std::max(shortest_side, instruction_->m);
    const int64_t area = rows_.tile * columns_.tile;
    const int64_t fewest = heddle::ceil_div(area, most_sums_in_thread * instruction_->threads());
    const int64_t most = std::min(most_warps, area / (least_side * least_side));
    // Operands that wait in registers take the room of half the sums.
    const int64_t needed = rows_.fill.is_async && columns_.fill.is_async ? fewest : 2 * fewest;
    const int64_t usual = std::min(std::max(usual_warps, needed), most);
    for (int64_t warps = choose_power_of_two(s_, "warps", usual, std::max(fewest, usual / 2), most);
         warps > 1; warps /= 2)
      (rows_.in_warp() > columns_.in_warp() ? rows_ : columns_).warps *= 2;
  }

  /// A narrow tile takes deeper steps, so that as many bytes are on their way.
  void choose_steps() {
    constexpr int64_t usual_window_bytes = 16 << 10;
    constexpr int64_t longest_row_bytes = 256;
    constexpr int64_t usual_stages = 4;
    constexpr int64_t most_stages = 5;
    const Target& target = context_.target;
    const int64_t bytes_per_depth = (rows_.tile + columns_.tile) * operand_bytes();
    const bool is_async = rows_.fill.is_async && columns_.fill.is_async;
    // A thread holds a register for each element that it loads singly.
    const int64_t window_bytes = is_async ? usual_window_bytes : std::min(usual_window_bytes, 64 * threads());
    const int64_t fitting = floor_power(window_bytes / bytes_per_depth);
    const int64_t least =
        std::max<int64_t>(instruction_->k, target.vector_lanes(instruction_->operand_type()));
    const int64_t most = power_of_two_within(sum_length(), least, longest_row_bytes / operand_bytes());
    const int64_t usual = std::clamp(fitting, least, most);
    depth_ =
        choose_power_of_two(s_, "tile_depth", usual, std::max(least, usual / 2), std::min(most, 2 * usual));

    const int64_t window = depth_ * bytes_per_depth;
    if (rows_.fill.is_async || columns_.fill.is_async) {
      std::vector<int64_t> counts;
      for (int64_t count = 2; count <= std::min(most_stages, target.shared_limit() / window); ++count)
        counts.push_back(count);
      stages_ =
          s_.choose("stages", std::clamp<int64_t>(target.shared_bytes / window, 2, usual_stages), counts);
    }
    // The sums pass through the space of the windows.
    const int64_t room = std::max((is_async ? stages_ : 2) * window, usual_window_bytes);
    while (rows_.tile * columns_.tile * sum_bytes > slices_ * room &&
           rows_.in_warp() > slices_ * instruction_->m)
      slices_ *= 2;
  }

  /// Zeros fill the ragged edges of the windows, so that every instruction is whole.
  void pad_to_tiles() {
    for (const Side* side : {&rows_, &columns_}) pad_to_tile(s_, loops_[side->axis], side->tile);
    pad_to_tile(s_, loops_[3], depth_);
  }

  /// Blocks that run together should cover a square, which shares the most operands in the cache.
  std::vector<Loop> order_tiles(const Loop& rows, const Loop& columns) {
    constexpr int64_t usual_group = 8;
    if (rows_.tiles() <= usual_group && rows_.tiles() < columns_.tiles()) return {columns, rows};
    const int64_t count = s_.extent(rows).as_int().value_or(1);
    if (columns_.tiles() <= usual_group) return {rows, columns};
    std::vector<int64_t> divisors;
    for (int64_t group = 1; group <= 2 * usual_group; ++group) {
      if (count % group == 0) divisors.push_back(group);
    }
    const int64_t nearest =
        std::ranges::min(divisors, {}, [](int64_t group) { return std::abs(group - usual_group); });
    const auto [groups, in_group] = s_.split(rows, s_.choose("tile_group", nearest, {1, divisors.back()}));
    return {groups, columns, in_group};
  }

  /// Returns the loops over a warp's rows and columns, which end up inside `between`.
  std::array<Loop, 2> share_among_warps(const Loop& rows, const Loop& columns,
                                        const std::vector<Loop>& between) {
    const auto [warp_row, own_rows] = s_.split(rows, rows_.in_warp() / slices_);
    const auto [warp_column, own_columns] = s_.split(columns, columns_.in_warp());
    s_.reorder(concatenate({warp_row, warp_column}, between, {own_rows, own_columns}));
    s_.bind_digit(warp_row, columns_.warps * instruction_->threads());
    s_.bind_digit(warp_column, instruction_->threads());
    return {own_rows, own_columns};
  }

  /// A lane holds scattered pairs or quads of sums. Through shared memory, the follower gets them in rows.
  void finish_in_slices(const std::string& staging, size_t grid_loops) {
    const std::vector<Loop> loops = s_.loops(staging);
    const Loop& slice = loops[grid_loops];
    s_.reverse_compute_at(follower_, slice);
    s_.unroll(slice);
    const auto [rows, columns] = share_among_warps(loops[grid_loops + 1], loops[grid_loops + 2], {});
    s_.distribute(rows, instruction_->result.rows);
    s_.distribute(columns, instruction_->result.columns);

    const std::vector<Loop> own = s_.loops(follower_);
    const auto [vectors, lane] = s_.split(own.back(), stored_lanes_);
    const Loop turns = share_out(s_, {own[grid_loops + 1], vectors}, threads());
    s_.vectorize(lane);
    if (stored_lanes_ > 1 && !is_costly(s_.block(follower_).assignments[0].value)) s_.unroll(turns);

    const Buffer sums = written_buffers(s_.block(staging))[0];
    if (rows_.axis > columns_.axis) s_.transform_layout(sums.name(), permutation_map({0, 2, 1}));
    s_.transform_layout(sums.name(), swizzle_map(3, columns_.tile, sums.dtype(),
                                                 instruction_->result.columns.neighbours() * sum_bytes));
  }

  const RuleContext& context_;
  Schedule& s_;
  const Block block_;  ///< As it was at first: `[batch, u, v]`, and then the sum.
  const std::vector<Loop> loops_;
  const std::string follower_;
  const MatrixInstruction* instruction_ = nullptr;
  Side rows_;
  Side columns_;
  int64_t depth_ = 0;  ///< Of one step.
  int64_t stages_ = 2;
  int64_t slices_ = 1;
  int64_t stored_lanes_ = 1;
};

}  // namespace

bool suits_matrix_unit(const RuleContext& context, const Block& block) {
  constexpr int64_t shortest = 8;
  const auto match = match_contraction(block);
  return match && !instructions_for(context.target, block, match->rows, {match->column}).empty() &&
         planned_count(block, vars_of(axes_of(block, IterKind::reduction))) >= shortest &&
         std::max(planned_count(block, match->rows), planned_count(block, {match->column})) >= shortest;
}

void make_matrix_product(const RuleContext& context, const std::string& name) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it changes.
  const Block block = context.s.block(name);
  const Contraction match = *match_contraction(block);
  const MatrixInstruction& instruction =
      *instructions_for(context.target, block, match.rows, {match.column})[0];
  const int64_t lanes = context.target.vector_lanes(instruction.operand_type());
  const auto fills_vectors = [&](const Expr& extent) { return extent.as_int().value_or(1) % lanes == 0; };

  const std::vector<Var> depth = depth_order(context, block, lanes);
  const bool turns_taps = depth != vars_of(axes_of(block, IterKind::reduction));
  for (const Expr& operand : packable_operands(context, block)) {
    if (turns_taps || !reads_across_rows(context.target, instruction) ||
        !fills_vectors(operand->buffer.shape().back()))
      pack_operand(context.s, operand, depth, DepthPlace::last);
  }
  make_matmul(context.s, name, depth);
  split_long_sum(context, name, {.shortest_part = 1024, .deepest_step = 256});
}

std::vector<std::string> schedule_matrix_product(const RuleContext& context, const std::string& anchor,
                                                 const std::string& follower) {
  return MatrixRule(context, anchor, follower).apply();
}

}  // namespace heddle::topi
