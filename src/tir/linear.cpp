#include "tir/linear.h"

#include <algorithm>

#include "support/containers.h"
#include "support/math.h"
#include "tir/factors.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// Leaves room to negate or add two results without another check.
int64_t checked(__int128_t value) {
  constexpr int64_t limit = int64_t{1} << 61;
  if (value > limit || value < -limit) throw CoefficientOverflow{};
  return static_cast<int64_t>(value);
}

int64_t checked_product(int64_t a, int64_t b) { return checked(static_cast<__int128_t>(a) * b); }

Expr product_of_factors(std::vector<Expr> factors) {
  std::ranges::stable_sort(factors, {}, [](const Expr& factor) { return factor->hash; });
  return element_count(factors);
}

}  // namespace

Linear::Linear(const Expr& expr) {
  const auto operand = [&](int i) { return Linear(expr->operands[i]); };
  switch (expr->op) {
    case Op::constant: constant = checked(expr->value.integer); break;
    case Op::add: *this = operand(0) + operand(1); break;
    case Op::sub: *this = operand(0) - operand(1); break;
    case Op::mul: *this = operand(0) * operand(1); break;
    case Op::neg: *this = Linear() - operand(0); break;
    default: terms.push_back({expr, 1});
  }
}

int64_t Linear::coefficient_of(const Expr& atom) const {
  const auto term = std::ranges::find(terms, atom, &Term::atom);
  return term == terms.end() ? 0 : term->coefficient;
}

const Expr* Linear::single_atom() const {
  return terms.size() == 1 && terms[0].coefficient == 1 ? &terms[0].atom : nullptr;
}

void Linear::add(const Expr& atom, int64_t coefficient) {
  if (coefficient == 0) return;
  const auto term = std::ranges::find(terms, atom, &Term::atom);
  if (term == terms.end()) {
    terms.push_back({atom, coefficient});
    return;
  }
  term->coefficient = checked(term->coefficient + coefficient);
  if (term->coefficient == 0) terms.erase(term);
}

Expr Linear::to_expr() const {
  if (terms.empty()) return constant;
  std::vector<Term> sorted = terms;
  std::ranges::stable_sort(sorted, {},
                           [](const Term& term) { return std::pair(-term.coefficient, term.atom->hash); });
  const bool constant_leads = sorted[0].coefficient < 0;
  Expr sum = constant_leads ? constant : 0;
  for (const auto& [atom, coefficient] : sorted)
    sum = coefficient > 0 ? sum + atom * coefficient : sum - atom * -coefficient;
  if (constant_leads) return sum;
  return constant >= 0 ? sum + constant : sum - -constant;
}

Linear operator+(Linear a, const Linear& b) {
  for (const auto& [atom, coefficient] : b.terms) a.add(atom, coefficient);
  a.constant = checked(a.constant + b.constant);
  return a;
}

Linear operator-(Linear a, const Linear& b) {
  for (const auto& [atom, coefficient] : b.terms) a.add(atom, -coefficient);
  a.constant = checked(a.constant - b.constant);
  return a;
}

Linear operator*(const Linear& a, const Linear& b) {
  Linear product = checked_product(a.constant, b.constant);
  for (const Linear::Term& y : b.terms) product.add(y.atom, checked_product(a.constant, y.coefficient));
  for (const Linear::Term& x : a.terms) {
    product.add(x.atom, checked_product(x.coefficient, b.constant));
    for (const Linear::Term& y : b.terms) {
      product.add(product_of_factors(concatenate(factors_of(x.atom), factors_of(y.atom))),
                  checked_product(x.coefficient, y.coefficient));
    }
  }
  return product;
}

Division divide_terms(const Linear& dividend, int64_t divisor) {
  Division result{heddle::floor_div(dividend.constant, divisor),
                  heddle::floor_mod(dividend.constant, divisor)};
  for (const auto& [atom, coefficient] : dividend.terms) {
    if (coefficient % divisor == 0) {
      result.quotient.add(atom, coefficient / divisor);
    } else {
      result.remainder.add(atom, coefficient);
    }
  }
  return result;
}

Division divide_terms(const Linear& dividend, const Linear::Term& divisor) {
  Division result{0, dividend.constant};
  for (const auto& [atom, coefficient] : dividend.terms) {
    std::vector<Expr> rest = factors_of(atom);
    const bool divides = coefficient % divisor.coefficient == 0 &&
                         std::ranges::all_of(factors_of(divisor.atom), [&](const Expr& factor) {
                           const auto found = std::ranges::find(rest, factor);
                           if (found == rest.end()) return false;
                           rest.erase(found);
                           return true;
                         });
    if (divides) {
      result.quotient =
          result.quotient + Linear(product_of_factors(rest)) * (coefficient / divisor.coefficient);
    } else {
      result.remainder.add(atom, coefficient);
    }
  }
  return result;
}

std::optional<int64_t> stride_of(const Expr& index, const Expr& var) {
  if (!uses(index, var)) return 0;
  try {
    const Linear sum(index);
    const auto hides_var = [&](const Linear::Term& term) { return term.atom != var && uses(term.atom, var); };
    if (std::ranges::any_of(sum.terms, hides_var)) return std::nullopt;
    return sum.coefficient_of(var);
  } catch (const CoefficientOverflow&) {
    return std::nullopt;
  }
}

}  // namespace heddle::tir
