// Turning tensorized loops into matrix instructions.

#include <algorithm>
#include <utility>

#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/warp_nests.h"
#include "support/containers.h"
#include "tir/compute.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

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

}  // namespace

void lower_matrix_instructions(Func& launch, const Target& target) {
  for (const std::string& name : map_to_vector(blocks_in(launch.body), &Block::name)) {
    const Site site = find_block(launch, name);
    const auto sum =
        std::ranges::find_if(site.loops, [](const For* loop) { return !loop->instruction.empty(); });
    if (sum == site.loops.end()) continue;
    const size_t depth = sum - site.loops.begin();
    site.enclosing(launch, depth).stmt() = expand(site, depth, target);
  }
}

}  // namespace heddle::schedule
