// Turning tensorized loops into matrix instructions, and the loads of their fragments into matrix loads.

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "schedule/lowering/gpu_passes.h"
#include "schedule/warps.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/compute.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

For loop_over(const std::string& name, int64_t extent, LoopKind kind = LoopKind::unrolled) {
  return {.var = make_var(name), .extent = extent, .kind = kind};
}

For lanes_of(const std::string& name, const Distribution& distribution) {
  For loop = loop_over(name, distribution.lanes, LoopKind::thread_digit);
  loop.digit_stride = distribution.stride;
  return loop;
}

/// `body` inside empty loops, outermost first.
Stmt inside(std::vector<For> loops, Body body) {
  for (; !loops.empty(); loops.pop_back()) {
    loops.back().body = std::move(body);
    body = {std::move(loops.back())};
  }
  return std::move(body[0]);
}

/// `count` neighbouring elements of a flat buffer.
Expr run_of(const Buffer& buffer, const Expr& first, int64_t count) {
  return buffer(count == 1 ? first : ramp(first, 1, static_cast<int>(count)));
}

/// The three loops that `distribute` makes of the rows or the columns of a warp's tile.
struct Side {
  std::span<For* const> loops;

  std::vector<Var> vars() const { return map_to_vector(loops, &For::var); }
  Shape extents() const { return map_to_vector(loops, &For::extent); }
  int64_t length() const { return element_count(extents()).int_value(); }
  Substitution at(const Expr& position) const {
    return pair_up(vars(), unflatten_index(position, extents()));
  }
  bool follows(const Distribution& distribution, int64_t multiple) const {
    return constant_sizes(extents()) && length() % multiple == 0 && is_digit_loop(*loops[1]) &&
           Distribution{loops[2]->extent.int_value(), loops[1]->extent.int_value(), loops[1]->digit_stride} ==
               distribution;
  }
};

/// One operand of all the instructions in a step of the sum, in a thread's registers.
class Operand {
 public:
  /// One instruction takes `rows` of the side.
  Operand(const std::string& name, const MatrixInstruction& instruction, const Fragment& fragment,
          int64_t rows, Side side, Expr element)
      : instruction_(instruction),
        fragment_(fragment),
        side_(side),
        element_(std::move(element)),
        rows_(rows),
        runs_(rows / fragment.rows.period() * instruction.k / fragment.columns.period()),
        registers_(name, element_->dtype, {tiles() * runs_ * fragment.columns.run}) {}

  const Buffer& registers() const { return registers_; }
  int64_t tiles() const { return side_.length() / rows_; }

  /// Fills the registers with the step that starts where `depth` is `start`.
  Body load(const Var& depth, const Expr& start) const {
    const std::vector<For> loops{loop_over("tile", tiles()),
                                 loop_over("column_round", instruction_.k / fragment_.columns.period()),
                                 loop_over("row_round", rows_ / fragment_.rows.period()),
                                 lanes_of("row", fragment_.rows),
                                 lanes_of("lane", fragment_.columns),
                                 loop_over("run", fragment_.columns.run, LoopKind::vectorized)};
    const auto position = [&](const std::vector<size_t>& digits) {
      return flatten_indices(map_to_vector(digits, [&](size_t i) { return loops[i].var; }),
                             map_to_vector(digits, [&](size_t i) { return loops[i].extent; }));
    };
    Substitution place = side_.at(position({0, 2, 3}));
    place[depth] = start + position({1, 4, 5});
    Body body{inside(loops, {Store{{{registers_(position({0, 1, 2, 5})), substitute(element_, place)}}}})};

    const For each = loop_over("element", registers_.shape()[0].int_value());
    const Expr held = registers_(each.var);
    if (const Expr rounded = as_register_value(instruction_, held); rounded != held)
      body.push_back(inside({each}, {Store{{{held, rounded}}}}));
    return body;
  }

  /// What one instruction takes.
  std::vector<Expr> runs(const Expr& tile) const {
    std::vector<Expr> all;
    for (int64_t i = 0; i < runs_; ++i)
      all.push_back(run_of(registers_, (tile * runs_ + i) * fragment_.columns.run, fragment_.columns.run));
    return all;
  }

 private:
  const MatrixInstruction& instruction_;
  const Fragment& fragment_;
  const Side side_;
  const Expr element_;
  const int64_t rows_;
  const int64_t runs_;  ///< For each instruction.
  const Buffer registers_;
};

/// The instructions of one step, on sums that stay where the block keeps them.
Stmt multiply(const MatrixInstruction& instruction, const Expr& target, Side rows, Side columns,
              const Operand& left, const Operand& right) {
  const Fragment& layout = instruction.result;
  const std::vector<For> loops{lanes_of("row", layout.rows), lanes_of("lane", layout.columns),
                               loop_over("row_tile", left.tiles()), loop_over("column_tile", right.tiles())};
  const Expr first_row = loops[2].var * instruction.m + loops[0].var;
  const Expr first_column = loops[3].var * instruction.n + loops[1].var * layout.columns.run;
  WarpCall call{.instruction = instruction.name};
  for (int64_t column = 0; column < instruction.n; column += layout.columns.period()) {
    for (int64_t row = 0; row < instruction.m; row += layout.rows.period()) {
      const Expr in_row = substitute(target, rows.at(first_row + row));
      for (int64_t i = 0; i < layout.columns.run; ++i)
        call.results.push_back(substitute(in_row, columns.at(first_column + column + i)));
    }
  }
  std::vector<Expr> first = left.runs(loops[2].var);
  std::vector<Expr> second = right.runs(loops[3].var);
  if (instruction.swaps_operands) std::swap(first, second);
  call.operands = concatenate(first, second, call.results);
  return inside(loops, {std::move(call)});
}

Stmt expand(const Site& site, size_t depth, const Target& target) {
  const For& sum = *site.loops[depth];
  const Block& block = site.block();
  const Refusal refuse("run block {} as {} on {}", block.name, sum.instruction, target.name);
  const MatrixInstruction* instruction = find_matrix_instruction(sum.instruction);
  if (instruction == nullptr || !contains(target.matrix_instructions, sum.instruction)) {
    if (target.matrix_instructions.empty()) refuse("the target has no matrix instructions");
    refuse("the target has only {}", join(target.matrix_instructions));
  }
  const std::span<For* const> nest = std::span(site.loops).subspan(depth);
  const auto require_intact = [&](bool holds) {
    if (!holds) refuse("the loops inside {} are not those that tensorize makes", sum.var->name);
  };
  require_intact(nest.size() == 7 &&
                 std::ranges::all_of(nest, [](const For* loop) { return loop->body.size() == 1; }));
  const Side rows{nest.subspan(1, 3)};
  const Side columns{nest.subspan(4, 3)};
  require_intact(rows.follows(instruction->result.rows, instruction->m) &&
                 columns.follows(instruction->result.columns, instruction->n) &&
                 sum.extent.as_int().value_or(1) % instruction->k == 0);
  const MatrixOperands operands =
      match_product(site, *instruction, rows.vars(), columns.vars(), sum.var, refuse);

  const Operand left(block.name + "_left", *instruction, instruction->left, instruction->m, rows,
                     operands.left);
  const Operand right(block.name + "_right", *instruction, instruction->right, instruction->n, columns,
                      operands.right);
  const For steps = loop_over(sum.var->name, sum.extent.int_value() / instruction->k);
  const Expr start = steps.var * instruction->k;
  const Expr result = substitute(block.assignments[0].target, bindings_of(block));
  Body step = concatenate(left.load(sum.var, start), right.load(sum.var, start),
                          {multiply(*instruction, result, rows, columns, left, right)});
  for (const Operand* operand : {&right, &left}) step = {Allocate{operand->registers(), std::move(step)}};
  return If{Analyzer(site.axes()).simplify(block.predicate), {inside({steps}, std::move(step))}};
}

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

void lower_matrix_instructions(Func& launch, const Target& target) {
  for (const std::string& name : map_to_vector(blocks_in(launch.body), &Block::name)) {
    const Site site = find_block(launch, name);
    const auto sum =
        std::ranges::find_if(site.loops, [](const For* loop) { return !loop->instruction.empty(); });
    if (sum == site.loops.end()) continue;
    Body& around = sum == site.loops.begin() ? launch.body : (*(sum - 1))->body;
    *std::ranges::find(around, *sum, [](Stmt& one) { return one.as<For>(); }) =
        expand(site, sum - site.loops.begin(), target);
  }
}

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
