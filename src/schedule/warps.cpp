#include "schedule/warps.h"

#include <algorithm>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

void require_distinct_digits(const Site& site, const Refusal& refuse) {
  for (const For* digit : site.loops) {
    if (!is_digit_loop(*digit) || digit->extent.as_int() == 1) continue;
    for (const For* other : site.loops) {
      if (other->kind == LoopKind::thread_x)
        refuse("loop {} takes a digit of the thread's index, and {} all of it", digit->var->name,
               other->var->name);
      if (other == digit || !is_digit_loop(*other) || other->extent.as_int() == 1) continue;
      if (other->digit_stride % digit_period(*digit) != 0 && digit->digit_stride % digit_period(*other) != 0)
        refuse("the digits of loops {} and {} overlap: {} at stride {}, and {} at stride {}",
               digit->var->name, other->var->name, digit->extent.int_value(), digit->digit_stride,
               other->extent.int_value(), other->digit_stride);
    }
  }
}

MatrixOperands match_product(const Site& site, const MatrixInstruction& instruction,
                             const std::vector<Var>& rows, const std::vector<Var>& columns, const Var& depth,
                             const Refusal& refuse) {
  const Block& block = site.block();
  refuse.unless_transparent(block);
  if (!block.combiner || !is_sum(*block.combiner)) refuse("block {} is not a sum", block.name);
  if (!feeds(depth, block, IterKind::reduction))
    refuse("loop {} is not a reduction loop; the order is rows, columns, depth", depth->name);
  const std::vector<Var> sides = concatenate(rows, columns);
  for (const Var& side : sides) {
    if (feeds(side, block, IterKind::reduction))
      refuse("loop {} is a reduction loop; the order is rows, columns, depth", side->name);
  }

  const Analyzer known(site.axes());
  for (const Expr& guard : conjuncts(known.simplify(block.predicate))) {
    if (uses_any(guard, concatenate(sides, {depth})))
      refuse("the tile is ragged, since it runs only where {}; use pad before splitting", to_text(guard));
  }

  const Expr& formula = block.assignments[0].value;
  const auto operands =
      match_term(instruction, known.simplify(substitute(formula, bindings_of(block))), rows, columns);
  if (!operands) {
    const std::vector<Buffer>& inputs = instruction.meaning.inputs;
    refuse("block {} sums {}, and the instruction sums {}, where left is {} and right is {}", block.name,
           to_text(formula), to_text(blocks_in(instruction.meaning.body)[0]->assignments[0].value),
           name_of(inputs[0].dtype()), name_of(inputs[1].dtype()));
  }
  return *operands;
}

}  // namespace heddle::schedule
