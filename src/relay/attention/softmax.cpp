#include "relay/attention/softmax.h"

#include <algorithm>

#include "support/containers.h"
#include "tir/rewrite.h"
#include "topi/tensor.h"

namespace heddle::relay {

using namespace tir;

namespace {

bool is_number(const Expr& expr, double number) {
  return expr->op == Op::constant && expr->value.real == number;
}

/// Turns `select(condition, 0, x)` into `x`, if `is_guard` takes the condition and `x`.
bool strip_guard(Expr& expr, const std::function<bool(const Expr&, const Expr&)>& is_guard) {
  if (expr->op != Op::select || !is_number(expr->operands[1], 0) ||
      !is_guard(expr->operands[0], expr->operands[2]))
    return false;
  expr = without_rounding(expr->operands[2]);
  return true;
}

bool is_nan_test(const Expr& condition, const Expr& x) {
  return condition->op == Op::ne && condition->operands[0] == condition->operands[1] &&
         without_rounding(condition->operands[0]) == without_rounding(x);
}

bool is_minus_infinity_test(const Expr& condition, const Expr& x) {
  return condition == eq(x, lowest(x->dtype));
}

bool is_reciprocal(const Expr& x) { return x->op == Op::div && is_number(x->operands[0], 1); }

bool is_zero_divisor_test(const Expr& condition, const Expr& x) {
  return is_reciprocal(x) && condition == eq(x->operands[1], 0);
}

bool is_max(const Combiner& combiner) {
  return combiner.merged == Tuple{max(combiner.left[0], combiner.right[0])} &&
         combiner.identity[0] == lowest(combiner.identity[0]->dtype);
}

}  // namespace

std::optional<Softmax> match_softmax(Formulas& formulas, const Expr& weight, const Axis& key,
                                     const Analyzer& known, const std::function<bool(ValueId)>& inside) {
  // Whether `row` merges `term` over all the keys, and over nothing else.
  const auto reduces = [&](const Expr& row, bool (*is_kind)(const Combiner&), const Expr& term) {
    const Definition* definition = row->op == Op::load ? row->buffer->definition.get() : nullptr;
    if (definition == nullptr || !is_kind(*definition->combiner) || uses(row, key.var)) return false;
    const Indices position = map_to_vector(
        definition->reduced, [&](const Axis& axis) { return topi::is_one(axis.extent) ? Expr(0) : key.var; });
    return std::ranges::count(position, key.var) == 1 &&
           topi::is_same_extent(element_count(extents_of(definition->reduced)), key.extent) &&
           without_rounding(formulas.open_all(formulas.term_of(row, position, known), known, inside)) ==
               without_rounding(term);
  };

  Softmax softmax;
  Expr share = without_rounding(formulas.open_all(weight, known, inside));
  softmax.nan_weights_are_zero = strip_guard(share, is_nan_test);
  if (share->op != Op::div && share->op != Op::mul) return std::nullopt;
  const Expr power = without_rounding(share->operands[0]);
  Expr total = without_rounding(share->operands[1]);
  bool guards_total = false;
  if (share->op == Op::mul) {
    guards_total = strip_guard(total, is_zero_divisor_test);
    if (!is_reciprocal(total)) return std::nullopt;
    total = without_rounding(total->operands[1]);
  }

  const Expr gap = power->op == Op::exp ? without_rounding(power->operands[0]) : power;
  if (power->op != Op::exp || gap->op != Op::sub) return std::nullopt;
  softmax.score = gap->operands[0];
  Expr peak = without_rounding(gap->operands[1]);
  softmax.empty_rows_are_zero = strip_guard(peak, is_minus_infinity_test) && guards_total;
  if (!reduces(peak, is_max, softmax.score) || !reduces(total, is_sum, power)) return std::nullopt;
  return softmax;
}

}  // namespace heddle::relay
