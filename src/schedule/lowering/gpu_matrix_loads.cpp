// Turning copies of fragments from shared memory into matrix loads.

#include <algorithm>
#include <functional>
#include <numeric>

#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/warp_nests.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/compute.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// A nest that copies from shared memory into registers, with the lanes dealt out as a matrix load deals
/// them.
struct FragmentCopy {
  std::vector<Axis> matrices;  ///< Each iteration fills 4 bytes in each lane.
  Var row;
  Var lane;
  Axis run{make_var("run"), 1};
  Assignment assignment;
};

std::optional<FragmentCopy> as_fragment_copy(const Stmt& nest) {
  const auto deals = [](const For& loop, const Distribution& side) {
    return is_digit_loop(loop) && loop.extent.as_int() == side.lanes && loop.digit_stride == side.stride;
  };
  FragmentCopy copy;
  const Stmt* stmt = &nest;
  for (const For* loop = nullptr; (loop = stmt->as<For>()) != nullptr; stmt = loop->body.data()) {
    if (loop->body.size() != 1) return std::nullopt;
    if (loop->kind == LoopKind::unrolled) {
      copy.matrices.push_back({loop->var, loop->extent});
    } else if (loop->kind == LoopKind::vectorized) {
      copy.run = {loop->var, loop->extent};
    } else if (deals(*loop, loaded_matrix.rows)) {
      copy.row = loop->var;
    } else if (deals(*loop, loaded_matrix.columns)) {
      copy.lane = loop->var;
    } else {
      return std::nullopt;
    }
  }
  const auto* store = stmt->as<Store>();
  if (store == nullptr || store->assignments.size() != 1 || !copy.row.defined() || !copy.lane.defined())
    return std::nullopt;
  copy.assignment = store->assignments[0];
  const Expr& value = copy.assignment.value;
  const bool fills_words = copy.run.extent.int_value() * size_of(value->dtype) == 4;
  return value->op == Op::load && is_index(value->operands[0]) && fills_words ? std::optional(copy)
                                                                              : std::nullopt;
}

/// Whether `index` is a multiple of `alignment` plus exactly the row-major position of `axes`.
bool is_aligned_run(const Expr& index, const std::vector<Axis>& axes, int64_t alignment) {
  const Expr start = simplify(index - flatten_indices(vars_of(axes), extents_of(axes)));
  const auto hides = [&](const Axis& axis) { return axis.extent.as_int() != 1 && uses(start, axis.var); };
  return std::ranges::none_of(axes, hides) && simplify(floor_mod(start, alignment)).as_int() == 0;
}

std::optional<Stmt> as_matrix_loads(const FragmentCopy& copy) {
  const auto& [target, source] = copy.assignment;
  const int64_t run = copy.run.extent.int_value();
  const int64_t row_length = run * loaded_matrix.columns.lanes;
  const Expr own = substitute(target->operands[0], {{copy.run.var, copy.run.var * (run > 1 ? 1 : 0)}});
  if (uses_any(own, Indices{copy.row, copy.lane}) || !is_aligned_run(own, {copy.run}, run))
    return std::nullopt;

  const int64_t matrices = element_count(extents_of(copy.matrices)).int_value();
  const int64_t together = std::gcd(matrices, 4);
  const std::vector<For> loops{lanes_of("matrix", {1, together, 8}), lanes_of("row", {1, 8, 1}),
                               loop_over("load", matrices / together)};
  const Expr& row = loops[1].var;
  const Expr& index = source->operands[0];
  WarpCall call;
  Substitution row_start;
  if (is_aligned_run(index, {{copy.lane, loaded_matrix.columns.lanes}, copy.run}, row_length)) {
    call.instruction = load_matrices;
    row_start = {{copy.row, row}, {copy.lane, 0}, {copy.run.var, 0}};
  } else if (run == 2 && is_aligned_run(index, {{copy.row, loaded_matrix.rows.lanes}}, row_length)) {
    call.instruction = load_transposed_matrices;
    row_start = {{copy.row, 0}, {copy.lane, floor_div(row, run)}, {copy.run.var, floor_mod(row, run)}};
  } else {
    return std::nullopt;
  }

  const auto in_matrix = [&](const Expr& expr, const Expr& matrix) {
    const Indices digits = unflatten_index(loops[2].var * together + matrix, extents_of(copy.matrices));
    return substitute(expr, pair_up(vars_of(copy.matrices), digits));
  };
  call.operands = {in_matrix(substitute(source, row_start), loops[0].var)};
  for (int64_t i = 0; i < together; ++i)
    call.results.push_back(run_of(target->buffer, in_matrix(substitute(own, {{copy.run.var, 0}}), i), run));
  return inside(loops, {std::move(call)});
}

}  // namespace

void lower_matrix_loads(Func& launch, const Target& target) {
  if (!contains(target.matrix_instructions, load_matrices)) return;
  const std::vector<Buffer> visible = visible_buffers(launch);
  const std::vector<Buffer> global = concatenate(launch.inputs, launch.outputs);
  const std::function<void(Stmt&)> replace = [&](Stmt& stmt) {
    // A branch could leave some lanes out, unless it is outside all the loops over lanes.
    const auto copy = as_fragment_copy(stmt);
    const bool loads_registers = copy && !contains(visible, copy->assignment.target->buffer) &&
                                 contains(visible, copy->assignment.value->buffer) &&
                                 !contains(global, copy->assignment.value->buffer);
    if (auto loads = loads_registers ? as_matrix_loads(*copy) : std::nullopt) {
      stmt = std::move(*loads);
      return;
    }
    for (Body* inner : bodies_of(stmt)) std::ranges::for_each(*inner, replace);
  };
  std::ranges::for_each(launch.body, replace);
}

}  // namespace heddle::schedule
