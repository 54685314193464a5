#include "tir/checked_loads.h"

#include <algorithm>
#include <unordered_map>

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/linear.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// Checks the expressions of one block that lie under the same conditions.
class LoadChecker {
 public:
  explicit LoadChecker(const Block& block) : block_(block), known_(axes_of(block)) {}

  Expr check(const Expr& expr) {
    if (const auto done = checked_.find(expr); done != checked_.end()) return done->second;
    Expr result = expr->op == Op::if_then_else ? check_choice(expr) : check_operands(expr);
    if (result->op == Op::load && expr->op == Op::load) result = check_indices(result);
    return checked_[expr] = result;
  }

 private:
  LoadChecker(const LoadChecker& outer, const Expr& condition)
      : block_(outer.block_), known_(outer.known_), is_guarded_(true) {
    known_.assume(condition);
  }

  Expr check_operands(const Expr& expr) {
    return with_operands(expr,
                         map_to_vector(expr->operands, [&](const Expr& operand) { return check(operand); }));
  }

  Expr check_choice(const Expr& choice) {
    const Expr condition = check(choice->operands[0]);
    const Expr& if_true = choice->operands[1];
    const Expr& if_false = choice->operands[2];
    if (cannot_fail(if_true) && cannot_fail(if_false))
      return select(condition, check(if_true), check(if_false));
    return if_then_else(condition, LoadChecker(*this, condition).check(if_true),
                        LoadChecker(*this, !condition).check(if_false));
  }

  bool is_in_range(const Expr& index, const Expr& extent) const {
    return known_.can_prove(0 <= index) && known_.can_prove(index < extent);
  }

  bool cannot_fail(const Expr& expr) const {
    bool is_safe = true;
    visit(expr, [&](const Expr& part) {
      is_safe &= part->op != Op::checked_index;
      for (size_t axis = 0; part->op == Op::load && axis < part->operands.size(); ++axis)
        is_safe &= is_in_range(part->operands[axis], part->buffer.shape()[axis]);
    });
    return is_safe;
  }

  Expr check_indices(const Expr& load) const {
    Indices indices = load->operands;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Expr& extent = load->buffer.shape()[axis];
      Expr& index = indices[axis];
      if (is_in_range(index, extent) || (index->op == Op::checked_index && index->operands[1] == extent))
        continue;
      // A failed check reads element 0 instead, so there must be one.
      if (contains(load->buffer.shape(), Expr(0)))
        fail("{} reads {}, which is empty", block_.name, load->buffer.name());
      if (!is_guarded_) refuse_certain_overrun(load, index, extent);
      index = checked_index(index, extent);
    }
    return load->buffer(indices);
  }

  /// Tries the two corners of the block's domain where the index is likely to be least and greatest.
  void refuse_certain_overrun(const Expr& load, const Expr& index, const Expr& extent) const {
    const auto may_be_empty = [](const Iter& iter) { return !Analyzer().can_prove(0 < iter.extent); };
    if (!is_index(index) || std::ranges::any_of(block_.iters, may_be_empty)) return;
    for (const bool seeks_greatest : {false, true}) {
      Substitution corner;
      for (const Iter& iter : block_.iters) {
        const bool rises = stride_of(simplify(index), iter.var).value_or(0) >= 0;
        corner[iter.var] = rises == seeks_greatest ? iter.extent - 1 : Expr(0);
      }
      const Expr reached = simplify(substitute(index, corner));
      if (!Analyzer().can_prove(reached < 0) && !Analyzer().can_prove(reached >= extent)) continue;
      fail("{} reads {} outside {}: {} reaches {}; clamp the index, or put the load under a condition",
           block_.name, to_text(load), type_text(load->dtype, load->buffer.shape()), to_text(index),
           to_text(reached));
    }
  }

  const Block& block_;
  Analyzer known_;
  bool is_guarded_ = false;
  std::unordered_map<Expr, Expr> checked_;
};

}  // namespace

Func with_checked_loads(Func func) {
  for (Block* block : blocks_in(func.body)) {
    LoadChecker checker(*block);
    for (Assignment& assignment : block->assignments) assignment.value = checker.check(assignment.value);
  }
  return func;
}

}  // namespace heddle::tir
