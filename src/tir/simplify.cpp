// The half of the analyzer that rewrites. bounds.cpp has the other.

#include <algorithm>
#include <numeric>

#include "support/containers.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/factors.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// The divisor, if `atom` applies `op` with a positive constant.
std::optional<int64_t> constant_divisor(const Expr& atom, Op op) {
  const auto divisor = atom->op == op ? atom->operands[1].as_int() : std::nullopt;
  return divisor > 0 ? divisor : std::nullopt;
}

bool has_terms_of(const Linear& sum, const Linear& part) {
  return !part.terms.empty() && std::ranges::all_of(part.terms, [&](const Linear::Term& term) {
    return sum.coefficient_of(term.atom) == term.coefficient;
  });
}

class Simplifier {
 public:
  explicit Simplifier(const Analyzer& known) : known_(known) {}

  Expr simplify(const Expr& expr) {
    if (expr->op == Op::constant) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result = simplify_operands(expr);
    try {
      result = apply_rules(result);
    } catch (const CoefficientOverflow&) {  // NOLINT(bugprone-empty-catch): `result` is right as it stands.
    }
    return done_[expr] = result;
  }

 private:
  Expr simplify_operands(const Expr& expr) {
    if (expr->op != Op::if_then_else) {
      return with_operands(
          expr, map_to_vector(expr->operands, [&](const Expr& operand) { return simplify(operand); }));
    }
    // The branches do not assume the condition: they would stop sharing subexpressions with their neighbours.
    const Expr condition = simplify(expr->operands[0]);
    if (const auto known = condition.as_int()) return simplify(expr->operands[*known != 0 ? 1 : 2]);
    return if_then_else(condition, simplify(expr->operands[1]), simplify(expr->operands[2]));
  }

  Expr apply_rules(const Expr& expr) {
    if (expr->dtype == DType::boolean && expr->lanes == 1) return simplify_condition(expr);
    if (!is_index(expr)) return expr;
    const auto operand = [&](int i) { return Linear(expr->operands[i]); };
    switch (expr->op) {
      case Op::variable: {
        const Interval range = known_.bounds(expr);
        return range.min == range.max ? Expr(range.min) : expr;
      }
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::neg: return join_digits(Linear(expr)).to_expr();
      case Op::div:
      case Op::rem:
        if (!known_.is_nonnegative(operand(0)) || !known_.is_nonnegative(operand(1))) return expr;
        return apply_rules(apply(expr->op == Op::div ? Op::floor_div : Op::floor_mod, expr->operands));
      case Op::floor_div:
      case Op::floor_mod: return simplify_division(expr);
      case Op::min:
      case Op::max: return simplify_extremum(expr);
      case Op::bit_xor:
        if (expr->operands[0].as_int() == 0) return expr->operands[1];
        return expr->operands[1].as_int() == 0 ? expr->operands[0] : expr;
      case Op::checked_index: {
        const Expr& index = expr->operands[0];
        return is_index(index) && lies_below(operand(0), operand(1)) ? index : expr;
      }
      default: return expr;
    }
  }

  bool lies_below(const Linear& value, const Linear& limit) const {
    return known_.is_nonnegative(value) && known_.is_nonnegative(limit - value - 1);
  }

  Expr simplify_extremum(const Expr& expr) const {
    const Expr& a = expr->operands[0];
    const Expr& b = expr->operands[1];
    const auto at_most = [&](const Expr& x, const Expr& y) {
      const auto slack = slack_of(x <= y);
      return slack ? known_.is_nonnegative(*slack) : known_.bounds(x).max <= known_.bounds(y).min;
    };
    if (at_most(a, b)) return expr->op == Op::min ? a : b;
    if (at_most(b, a)) return expr->op == Op::min ? b : a;
    return expr;
  }

  Expr simplify_division(const Expr& expr) {
    const bool wants_quotient = expr->op == Op::floor_div;
    const Linear dividend(expr->operands[0]);
    const Linear divisor(expr->operands[1]);
    if (const auto number = constant_divisor(expr, expr->op)) {
      return (wants_quotient ? quotient(dividend, *number) : remainder(dividend, *number)).to_expr();
    }
    if (divisor.terms.empty()) return expr;
    const Linear whole = divide_terms(dividend, divisor.terms[0]).quotient;
    const Linear rest = dividend - whole * divisor;
    if (lies_below(rest, divisor)) return (wants_quotient ? whole : rest).to_expr();
    return wants_quotient && known_.is_nonnegative(divisor) ? symbolic_quotient(dividend, divisor) : expr;
  }

  /// One form for all the ways to divide by a product: first by its constant, then by the rest at once.
  Expr symbolic_quotient(const Linear& dividend, const Linear& divisor) {
    int64_t common = divisor.constant;
    for (const Linear::Term& term : divisor.terms) common = std::gcd(common, term.coefficient);
    if (common > 1)
      return apply_rules(
          floor_div(quotient(dividend, common).to_expr(), divide_terms(divisor, common).quotient.to_expr()));
    if (const auto inner = symbolic_divisor(dividend))
      return apply_rules(floor_div(dividend.terms[0].atom->operands[0], (*inner * divisor).to_expr()));
    return floor_div(dividend.to_expr(), divisor.to_expr());
  }

  /// What `value` divides by, if it is a quotient by something symbolic that is not negative.
  std::optional<Linear> symbolic_divisor(const Linear& value) const {
    const Expr* atom = value.constant == 0 ? value.single_atom() : nullptr;
    if (atom == nullptr || (*atom)->op != Op::floor_div || (*atom)->operands[1].as_int()) return std::nullopt;
    const Linear divisor((*atom)->operands[1]);
    return known_.is_nonnegative(divisor) ? std::optional(divisor) : std::nullopt;
  }

  /// The quotient of `value`, if it is the same over its whole range.
  std::optional<int64_t> fixed_quotient(const Linear& value, int64_t divisor) const {
    const Interval range = known_.bounds(value);
    if (range.min == INT64_MIN || range.max == INT64_MAX) return std::nullopt;
    const int64_t low = heddle::floor_div(range.min, divisor);
    const bool is_fixed = low == heddle::floor_div(range.max, divisor) ||
                          known_.is_nonnegative(Linear(low + 1) * divisor - value - 1);
    return is_fixed ? std::optional(low) : std::nullopt;
  }

  /// `value == high * base + low`, where `0 <= low < base`, and `base` divides the divisor, which may be 0.
  struct Digits {
    Linear high;
    int64_t base;
    Linear low;
  };

  std::optional<Digits> split_digits(const Linear& value, int64_t divisor) const {
    std::vector<int64_t> steps =
        map_to_vector(value.terms, [](const Linear::Term& term) { return std::abs(term.coefficient); });
    std::ranges::sort(steps, std::greater());
    int64_t base = divisor;
    for (const int64_t step : steps) {
      base = std::gcd(base, step);
      if (base == 1 || base == divisor) break;
      const Division parts = divide_terms(value, base);
      if (const auto carry = fixed_quotient(parts.remainder, base)) {
        return Digits{parts.quotient + *carry, base, parts.remainder - Linear(*carry) * base};
      }
    }
    return std::nullopt;
  }

  Linear quotient(const Linear& dividend, int64_t divisor) {
    const auto [whole, rest] = divide_terms(dividend, divisor);
    if (const auto fixed = fixed_quotient(rest, divisor)) return whole + *fixed;
    if (const auto digits = split_digits(rest, divisor))
      return whole + quotient(digits->high, divisor / digits->base);
    if (const auto inner = symbolic_divisor(rest))
      return whole + Linear(symbolic_quotient(Linear(rest.terms[0].atom->operands[0]), *inner * divisor));
    for (const auto& [atom, coefficient] : rest.terms) {
      // (x // a + y) // b == (x + y * a) // (a * b)
      if (const auto inner = constant_divisor(atom, Op::floor_div); inner && coefficient == 1) {
        const Linear scaled = Linear(atom->operands[0]) + (rest - Linear(atom)) * *inner;
        return whole + quotient(scaled, (Linear(*inner) * divisor).constant);
      }
    }
    if (const Expr* atom = rest.single_atom()) {
      // x % (a * b) // b == x // b % a
      const auto modulus = constant_divisor(*atom, Op::floor_mod);
      if (modulus && *modulus % divisor == 0 && rest.constant == 0) {
        return whole + remainder(quotient(Linear((*atom)->operands[0]), divisor), *modulus / divisor);
      }
    }
    return whole + Linear(floor_div(rest.to_expr(), divisor));
  }

  Linear remainder(const Linear& dividend, int64_t divisor) {
    const Linear rest = divide_terms(dividend, divisor).remainder;
    if (const auto fixed = fixed_quotient(rest, divisor)) return rest - Linear(*fixed) * divisor;
    if (const auto digits = split_digits(rest, divisor)) {
      return remainder(digits->high, divisor / digits->base) * digits->base + digits->low;
    }
    for (const auto& [atom, coefficient] : rest.terms) {
      // An inner remainder that only drops multiples of the divisor changes nothing.
      const auto modulus = constant_divisor(atom, Op::floor_mod);
      if (modulus && (Linear(coefficient) * *modulus).constant % divisor == 0) {
        return remainder(rest + (Linear(atom->operands[0]) - Linear(atom)) * coefficient, divisor);
      }
    }
    return Linear(floor_mod(rest.to_expr(), divisor));
  }

  /// Undoes a split: `x // b * b + x % b` is `x`, and `x // b % a * b + x % b` is `x % (a * b)`.
  Linear join_digits(Linear sum) {
    for (size_t tries = sum.terms.size(); tries > 0; --tries) {
      std::optional<Linear> joined;
      for (const Linear::Term& term : sum.terms) {
        for (const Expr& factor : factors_of(term.atom)) {
          if (!joined && factor->op == Op::floor_mod) joined = join_digit(sum, factor);
        }
      }
      if (!joined) break;
      sum = std::move(*joined);
    }
    return sum;
  }

  std::optional<Linear> join_digit(const Linear& sum, const Expr& low) {
    const Linear whole(low->operands[0]);
    const Linear base(low->operands[1]);
    if (!known_.is_nonnegative(base - 1)) return std::nullopt;
    const Linear stride = divide_terms(sum, {low, 1}).quotient;
    const Linear high(apply_rules(floor_div(low->operands[0], low->operands[1])));
    const auto replace = [&](const Linear& high_digit, const Linear& joined) -> std::optional<Linear> {
      const Linear high_terms = high_digit * base * stride;
      if (!has_terms_of(sum, high_terms)) return std::nullopt;
      return sum - high_terms + (joined - Linear(low)) * stride;
    };
    if (auto joined = replace(high, whole)) return joined;
    if (!base.terms.empty() || !stride.terms.empty()) return std::nullopt;
    for (const Linear::Term& term : sum.terms) {
      const auto modulus = constant_divisor(term.atom, Op::floor_mod);
      if (!modulus || term.coefficient != (base * stride).constant) continue;
      if (auto joined = replace(remainder(high, *modulus), remainder(whole, (base * *modulus).constant)))
        return joined;
    }
    return std::nullopt;
  }

  Expr simplify_condition(const Expr& expr) {
    if (const auto slack = slack_of(expr)) return at_least_zero(*slack);
    if (expr->op == Op::bit_not) {
      const Expr& inner = expr->operands[0];
      if (const auto slack = slack_of(inner)) return at_least_zero(Linear(-1) - *slack);
      return inner->op == Op::bit_not ? inner->operands[0] : expr;
    }
    if (expr->op == Op::bit_and) return drop_implied(conjuncts(expr));
    if ((expr->op == Op::eq || expr->op == Op::ne) && std::ranges::all_of(expr->operands, is_index)) {
      const Linear gap = Linear(expr->operands[0]) - Linear(expr->operands[1]);
      if (lies_below(gap, 1)) return boolean(expr->op == Op::eq);
      if (known_.is_nonnegative(gap - 1) || known_.is_nonnegative(Linear(-1) - gap))
        return boolean(expr->op == Op::ne);
    }
    return expr;
  }

  /// The simplest way to say `slack >= 0`.
  Expr at_least_zero(Linear slack) {
    slack = join_digits(slack);
    if (known_.is_nonnegative(slack)) return boolean(true);
    if (known_.is_nonnegative(Linear(-1) - slack)) return boolean(false);
    // Terms too small to tip the balance drop out: with j < 8, `i * 8 + j < 32` is `i < 4`.
    if (const auto digits = split_digits(slack, 0)) slack = digits->high;
    if (known_.is_nonnegative(slack)) return boolean(true);

    Linear gains;
    Linear losses;
    for (const auto& [atom, coefficient] : slack.terms)
      (coefficient > 0 ? gains : losses).add(atom, std::abs(coefficient));
    if (losses.terms.empty()) return Expr(-slack.constant) <= gains.to_expr();
    return losses.to_expr() < (gains + slack.constant + 1).to_expr();
  }

  Expr drop_implied(const std::vector<Expr>& conditions) const {
    const auto implies = [&](const Expr& strong, const Expr& weak) {
      const auto strong_slack = slack_of(strong);
      const auto weak_slack = slack_of(weak);
      return strong == weak ||
             (strong_slack && weak_slack && known_.bounds(*weak_slack - *strong_slack).min >= 0);
    };
    std::vector<Expr> kept;
    for (const Expr& condition : conditions) {
      if (std::ranges::any_of(kept, [&](const Expr& other) { return implies(other, condition); })) continue;
      std::erase_if(kept, [&](const Expr& other) { return implies(condition, other); });
      kept.push_back(condition);
    }
    return all_of(kept);
  }

  const Analyzer& known_;
  Substitution done_;
};

}  // namespace

Expr Analyzer::simplify(const Expr& expr) const { return Simplifier(*this).simplify(expr); }

std::vector<Expr> Analyzer::simplify(const std::vector<Expr>& exprs) const {
  Simplifier simplifier(*this);
  return map_to_vector(exprs, [&](const Expr& expr) { return simplifier.simplify(expr); });
}

Expr simplify(const Expr& expr) { return Analyzer().simplify(expr); }

}  // namespace heddle::tir
