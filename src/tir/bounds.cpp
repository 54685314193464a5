// The half of the analyzer that tracks ranges and facts. simplify.cpp has the other.

#include <algorithm>
#include <bit>

#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/factors.h"

namespace heddle::tir {
namespace {

bool is_infinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }
int64_t saturate(__int128_t value) {
  return static_cast<int64_t>(std::clamp<__int128_t>(value, INT64_MIN, INT64_MAX));
}

Interval sum_bounds(Interval a, Interval b) {
  return {
      a.min == INT64_MIN || b.min == INT64_MIN ? INT64_MIN : saturate(static_cast<__int128_t>(a.min) + b.min),
      a.max == INT64_MAX || b.max == INT64_MAX ? INT64_MAX
                                               : saturate(static_cast<__int128_t>(a.max) + b.max)};
}

int64_t multiply_bounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (is_infinite(a) || is_infinite(b)) return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return saturate(static_cast<__int128_t>(a) * b);
}

/// For operations that are monotonic in each operand.
Interval corner_bounds(Interval a, Interval b, int64_t (*operation)(int64_t, int64_t)) {
  const auto [least, greatest] = std::minmax(
      {operation(a.min, b.min), operation(a.min, b.max), operation(a.max, b.min), operation(a.max, b.max)});
  return {least, greatest};
}

Interval product_bounds(Interval a, Interval b) { return corner_bounds(a, b, multiply_bounds); }

Interval quotient_bounds(Interval a, Interval b) {
  if (b.min <= 0) return a.min >= 0 && b.min == 0 ? Interval{0, a.max} : Interval{};
  return corner_bounds(a, b,
                       [](int64_t x, int64_t y) { return is_infinite(x) ? x : heddle::floor_div(x, y); });
}

Interval remainder_bounds(Interval a, Interval b) {
  if (b.min < 0) return {};
  const int64_t greatest = std::max<int64_t>(b.max - 1, 0);
  return {0, a.min >= 0 ? std::min(a.max, greatest) : greatest};
}

Interval xor_bounds(Interval a, Interval b) {
  if (a.min < 0 || b.min < 0) return {};
  return {0, static_cast<int64_t>((uint64_t{1} << std::bit_width(static_cast<uint64_t>(a.max | b.max))) - 1)};
}

bool has_dim(const Expr& atom) {
  constexpr int64_t longest_extent = 64;
  return is_dim(atom) || (atom->tree_size < longest_extent && std::ranges::any_of(atom->operands, has_dim));
}

/// The symbolic extents that may be zero, but would then make `sum` negative.
std::vector<Expr> indispensable_dims(const Linear& sum, const Analyzer& known) {
  std::vector<Expr> dims;
  for (const Linear::Term& term : sum.terms) {
    for (const Expr& factor : factors_of(term.atom)) {
      if (is_dim(factor) && known.bounds(factor).min == 0 &&
          known.bounds(divide_terms(sum, {factor, 1}).remainder).max < 0)
        dims.push_back(factor);
    }
  }
  return dims;
}

/// The most that a loop variable, its quotient or a remainder can be, in terms of symbolic extents where they
/// limit it.
std::optional<Linear> greatest_value(const Expr& factor, const std::vector<Linear>& facts,
                                     const Analyzer& known) {
  if (factor->op == Op::floor_mod && known.bounds(factor->operands[1]).min > 0)
    return Linear(factor->operands[1]) - 1;
  if (factor->op == Op::floor_div && factor->operands[1].as_int() > 0) {
    const auto dividend = greatest_value(factor->operands[0], facts, known);
    return dividend
               ? std::optional(Linear(known.simplify(floor_div(dividend->to_expr(), factor->operands[1]))))
               : std::nullopt;
  }
  if (factor->op != Op::variable || is_dim(factor)) return std::nullopt;
  const auto limit =
      std::ranges::find_if(facts, [&](const Linear& fact) { return fact.coefficient_of(factor) == -1; });
  if (limit != facts.end()) return *limit + Linear(factor);
  const int64_t most = known.bounds(factor).max;
  return most < INT32_MAX ? std::optional<Linear>(most) : std::nullopt;
}

/// `sum` with what lowers it at its greatest. That proves `h * n + i < 12 * n`, which intervals cannot.
Linear at_worst(const Linear& sum, const std::vector<Linear>& facts, const Analyzer& known) {
  Linear worst = sum;
  for (const Linear::Term& term : sum.terms) {
    for (const Expr& factor : factors_of(term.atom)) {
      const auto [weight, rest] = divide_terms(worst, {factor, 1});
      if (known.bounds(weight).max > 0) continue;
      if (const auto greatest = greatest_value(factor, facts, known)) worst = rest + weight * *greatest;
    }
  }
  return worst;
}

/// `sum` with `x // d * d` at its least. That proves `n <= (n + 63) // 64 * 64`.
Linear without_rounding(const Linear& sum) {
  Linear least = sum;
  for (const auto& [atom, coefficient] : sum.terms) {
    const int64_t divisor = atom->op == Op::floor_div ? atom->operands[1].as_int().value_or(0) : 0;
    if (coefficient < 0 || divisor <= 0 || coefficient % divisor != 0) continue;
    least.add(atom, -coefficient);
    least = least + (Linear(atom->operands[0]) - (divisor - 1)) * (coefficient / divisor);
  }
  return least;
}

}  // namespace

bool is_index(const Expr& expr) { return expr->dtype == DType::i64 && expr->lanes == 1 && !expr->reads_data; }

std::optional<Linear> slack_of(const Expr& condition) {
  if (condition->op != Op::lt && condition->op != Op::le) return std::nullopt;
  if (!std::ranges::all_of(condition->operands, is_index)) return std::nullopt;
  try {
    return Linear(condition->operands[1]) - Linear(condition->operands[0]) -
           (condition->op == Op::lt ? 1 : 0);
  } catch (const CoefficientOverflow&) {
    return std::nullopt;
  }
}

Analyzer::Analyzer(std::span<const Axis> axes) {
  for (const Axis& axis : axes) bind(axis.var, axis.extent);
}

void Analyzer::bind(const Var& var, const Expr& extent) {
  // An empty range is widened to one value, which no run reaches, so that intervals are never inverted.
  ranges_[var] = {0, std::max<int64_t>(bounds(extent).max, 1) - 1};
  if (!extent.as_int()) assume(var < simplify(extent));
}

void Analyzer::assume(const Expr& condition) {
  for (const Expr& part : conjuncts(condition)) {
    if (const auto slack = slack_of(part)) {
      if (part->operands[1]->op == Op::min) {
        for (const Expr& limit : part->operands[1]->operands)
          assume(apply(part->op, {part->operands[0], limit}));
      }
      assume_nonnegative(*slack);
    } else if (part->op == Op::eq && is_index(part->operands[0])) {
      assume(part->operands[0] <= part->operands[1] && part->operands[1] <= part->operands[0]);
    } else if (part->op == Op::bit_not) {
      if (const auto opposite = slack_of(part->operands[0])) assume_nonnegative(Linear(-1) - *opposite);
    }
  }
}

void Analyzer::assume_nonnegative(const Linear& sum) {
  if (sum.terms.size() != 1 || sum.terms[0].atom->op != Op::variable) {
    if (!sum.terms.empty()) facts_.push_back(sum);
    for (const Expr& dim : indispensable_dims(sum, *this)) assume_nonnegative(Linear(dim) - 1);
    return;
  }
  const auto& [var, coefficient] = sum.terms[0];
  Interval range = bounds(var);
  if (coefficient > 0) {
    range.min = std::max(range.min, heddle::ceil_div(-sum.constant, coefficient));
  } else {
    range.max = std::min(range.max, heddle::floor_div(sum.constant, -coefficient));
  }
  if (range.min <= range.max) ranges_[var] = range;
}

Interval Analyzer::bounds(const Expr& expr) const {
  if (expr->dtype != DType::i64 || expr->reads_data) return {};
  const auto operand = [&](int i) { return bounds(expr->operands[i]); };
  const auto pointwise = [&](auto choose) {
    const Interval a = operand(0);
    const Interval b = operand(1);
    return Interval{choose(a.min, b.min), choose(a.max, b.max)};
  };
  switch (expr->op) {
    case Op::constant: return {expr->value.integer, expr->value.integer};
    case Op::variable: {
      const auto found = ranges_.find(expr);
      return found == ranges_.end() ? expr->range : found->second;
    }
    case Op::add: return sum_bounds(operand(0), operand(1));
    case Op::sub: return sum_bounds(operand(0), product_bounds(operand(1), {-1, -1}));
    case Op::neg: return product_bounds(operand(0), {-1, -1});
    case Op::mul: return product_bounds(operand(0), operand(1));
    case Op::floor_div: return quotient_bounds(operand(0), operand(1));
    case Op::floor_mod: return remainder_bounds(operand(0), operand(1));
    case Op::min: return pointwise([](int64_t a, int64_t b) { return std::min(a, b); });
    case Op::max: return pointwise([](int64_t a, int64_t b) { return std::max(a, b); });
    case Op::select:
    case Op::if_then_else: {
      const Interval a = operand(1);
      const Interval b = operand(2);
      return {std::min(a.min, b.min), std::max(a.max, b.max)};
    }
    case Op::bit_xor: return xor_bounds(operand(0), operand(1));
    case Op::checked_index: return {0, std::max<int64_t>(operand(1).max, 1) - 1};
    case Op::broadcast: return operand(0);
    case Op::ramp: return sum_bounds(operand(0), product_bounds(operand(1), {0, expr->lanes - 1}));
    default: return {};
  }
}

Interval Analyzer::bounds(const Linear& sum) const {
  Interval total{sum.constant, sum.constant};
  for (const auto& [atom, coefficient] : sum.terms) {
    total = sum_bounds(total, product_bounds(bounds(atom), {coefficient, coefficient}));
  }
  return total;
}

bool Analyzer::is_nonnegative(const Linear& sum) const {
  // A fact about whole vectors bounds their elements, whose indices have a multiple of its terms.
  const auto follows_from = [&](const Linear& fact) {
    const int64_t times = sum.coefficient_of(fact.terms[0].atom) / fact.terms[0].coefficient;
    const auto is_small = [](int64_t number) { return std::abs(number) <= UINT32_MAX; };
    const bool may_scale = times > 1 && times <= INT16_MAX && is_small(fact.constant) &&
                           std::ranges::all_of(fact.terms, is_small, &Linear::Term::coefficient);
    return bounds(sum - fact).min >= 0 || (may_scale && bounds(sum - fact * times).min >= 0);
  };
  if (bounds(sum).min >= 0 || std::ranges::any_of(facts_, follows_from)) return true;
  const bool is_symbolic = std::ranges::any_of(
      sum.terms, [](const Linear::Term& term) { return term.coefficient > 0 && has_dim(term.atom); });
  if (!is_symbolic) return false;
  const Linear worst = at_worst(sum, facts_, *this);
  return bounds(worst).min >= 0 || bounds(without_rounding(worst)).min >= 0;
}

}  // namespace heddle::tir
