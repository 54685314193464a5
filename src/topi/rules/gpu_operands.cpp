// Bringing the operands of a matrix unit into shared memory, so that neither that nor reading their fragments
// meets a bank conflict.

#include <algorithm>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/compute.h"
#include "tir/rewrite.h"
#include "topi/rules/gpu_matrices.h"

namespace heddle::topi {

using namespace tir;

namespace {

using Way = OperandFill::Way;

constexpr size_t depth_axis = 1;
constexpr size_t side_axis = 2;
/// No copy that bypasses the registers is narrower.
constexpr int64_t word_bytes = 4;

int64_t bytes_of(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }

/// A load, or zero in its place.
bool is_plain_copy(const Expr& value) {
  if (value->op != Op::if_then_else) return value->op == Op::load && loads_in(value).size() == 1;
  return is_plain_copy(value->operands[1]) && value->operands[2] == int_constant(value->dtype, 0);
}

/// Keeps each run of the depth together. The columns of a patch go to separate, padded rows, so that threads
/// store side by side, and the lanes that read neighbouring columns still reach different banks.
IndexMap patch_layout(const MatrixInstruction& instruction, int rank, int64_t side) {
  const int64_t run = instruction.left.columns.run;
  const int64_t pitch = (side + patch_padding(instruction)) / patch_width;
  return make_index_map(rank, [&](const Indices& i) {
    const Expr& depth = i.end()[-2];
    const Expr& column = i.back();
    return concatenate(Indices(i.begin(), i.end() - 2),
                       {floor_div(column, side), floor_div(depth, run),
                        floor_mod(column, patch_width) * pitch +
                            floor_mod(floor_div(column, patch_width), side / patch_width),
                        floor_mod(depth, run)});
  });
}

}  // namespace

int64_t patch_padding(const MatrixInstruction& instruction) {
  constexpr int64_t most_lanes_at_once = 16;
  return std::min(instruction.left.rows.lanes, most_lanes_at_once);
}

bool reads_across_rows(const Target& target, const MatrixInstruction& instruction) {
  return instruction.left.columns.run == 1 ||
         (is_half(instruction.operand_type()) &&
          contains(target.matrix_instructions, load_transposed_matrices));
}

OperandFill plan_fill(const Target& target, const MatrixInstruction& instruction, const Block& copy) {
  const DType dtype = instruction.operand_type();
  const OperandFill gather{.way = Way::gathered, .lanes = target.vector_lanes(dtype)};
  std::vector<Expr> loads = main_loads(copy);
  if (loads.empty()) return gather;
  const Expr& source = loads[0];
  const auto lanes_along = [&](size_t axis) {
    return aligned_lanes(source, axes_of(copy), copy.iters[axis].var,
                         std::min(target.vector_lanes(dtype), target.vector_lanes(source->dtype)));
  };
  const auto is_contiguous = [&](size_t axis) { return first_step(source, copy.iters[axis].var) == 1; };
  const auto in_vectors = [&](Way way, int64_t lanes) {
    return OperandFill{way, lanes,
                       target.has_async_copies && lanes * bytes_of(dtype) >= word_bytes &&
                           is_plain_copy(copy.assignments[0].value)};
  };

  const int64_t depth_lanes = lanes_along(depth_axis);
  const int64_t side_lanes = lanes_along(side_axis);
  if (depth_lanes > 1 && depth_lanes >= side_lanes) return in_vectors(Way::along_depth, depth_lanes);
  if (reads_across_rows(target, instruction) && side_lanes > 1)
    return in_vectors(Way::along_side, side_lanes);
  if (side_lanes >= patch_width) return {.way = Way::in_patches, .lanes = patch_width};
  // A convolution's windows are contiguous both ways, but only along the side for long.
  return is_contiguous(depth_axis) && std::abs(first_step(source, copy.iters[side_axis].var)) > patch_width
             ? in_vectors(Way::along_depth, 1)
             : gather;
}

void fill_window(const RuleContext& context, const MatrixInstruction& instruction, const std::string& copy,
                 const OperandFill& fill, const Loop& step, int64_t threads) {
  Schedule& s = context.s;
  s.compute_at(copy, step);
  const std::vector<Loop> loops = s.loops(copy);
  const Loop& depth = loops[loops.size() - 2];
  const Loop& side = loops.back();
  const int64_t window_depth = s.extent(depth).int_value();
  const int64_t window_side = s.extent(side).int_value();
  const int64_t run = instruction.left.columns.run;

  const bool loads_along_side = fill.way == Way::along_side || fill.way == Way::in_patches;
  const auto [vectors, lane] = s.split(loads_along_side ? side : depth, fill.lanes);
  if (fill.way == Way::in_patches) {
    const auto [runs, in_run] = s.split(depth, run);
    s.reorder({runs, vectors, in_run});
    s.unroll(share_out(s, {runs, vectors}, threads));
    s.unroll(in_run);
  } else {
    const Loop& other = loads_along_side ? depth : side;
    const std::array order =
        fill.way == Way::gathered ? std::array{vectors, other} : std::array{other, vectors};
    s.reorder({order[0], order[1], lane});
    s.unroll(share_out(s, {order[0], order[1]}, threads));
  }
  s.vectorize(lane);

  const std::string window = written_buffers(s.block(copy))[0].name();
  const DType dtype = instruction.operand_type();
  if (fill.way == Way::in_patches)
    return s.transform_layout(
        window, patch_layout(instruction, written_buffers(s.block(copy))[0].rank(), window_side));
  // A chunk is what the lanes that read together take from one row.
  if (fill.way == Way::along_side)
    return s.transform_layout(
        window, swizzle_map(3, window_side, dtype, instruction.left.rows.lanes * bytes_of(dtype)));
  s.transform_layout(window, permutation_map({0, side_axis, depth_axis}));
  s.transform_layout(
      window, swizzle_map(3, window_depth, dtype, instruction.left.columns.neighbours() * bytes_of(dtype)));
}

}  // namespace heddle::topi
