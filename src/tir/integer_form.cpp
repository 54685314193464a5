#include "tir/integer_form.h"

#include <bit>
#include <cmath>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/analyzer.h"
#include "tir/fraction.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// Keeps the product of two parts far from overflow.
constexpr int64_t largest_part = int64_t{1} << 30;
constexpr int64_t largest_guessed_denominator = 1024;
/// The widest range whose sizes are tried one by one.
constexpr int64_t most_trials = 1 << 14;

/// The value of a float expression if nothing in it were rounded.
struct Real {
  Fraction value;
  /// `quotient` is one rounded division of exact values, which never reaches a whole number that it is not.
  enum Accuracy : uint8_t { exact, quotient, guess } accuracy = exact;
};

bool lies_within(const Expr& index, int64_t limit) {
  const Interval range = Analyzer().bounds(index);
  return range.min >= -limit && range.max <= limit;
}

/// Every whole number up to this is a value of the type.
int64_t whole_limit(DType dtype) {
  return dtype == DType::f64 ? largest_part : dtype == DType::f32 ? 1 << 24 : 1 << 8;
}

/// The result of one operation on exact operands, or on others if `is_exact` is false.
std::optional<Real> rounded_to(DType dtype, const Fraction& unsimplified, bool is_exact) {
  const Fraction value{simplify(unsimplified.numerator), simplify(unsimplified.denominator)};
  if (!lies_within(value.numerator, largest_part) || !lies_within(value.denominator, largest_part))
    return std::nullopt;
  const int64_t limit = whole_limit(dtype);
  if (!is_exact || !lies_within(value.numerator, limit - 1) || !lies_within(value.denominator, limit))
    return Real{value, Real::guess};
  const bool is_binary = std::has_single_bit(static_cast<uint64_t>(value.denominator.as_int().value_or(0)));
  return Real{value, is_binary ? Real::exact : Real::quotient};
}

/// 0.7f is taken for 7/10.
std::optional<Real> real_constant(const Expr& constant) {
  const double value = constant->value.real;
  if (!(std::abs(value) <= largest_part)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= largest_guessed_denominator; ++denominator) {
    const auto scale = static_cast<double>(denominator);
    const double numerator = std::round(value * scale);
    if (static_cast<float>(numerator / scale) != static_cast<float>(value)) continue;
    const bool is_exact =
        std::has_single_bit(static_cast<uint64_t>(denominator)) && numerator == value * scale;
    return Real{{static_cast<int64_t>(numerator), denominator}, is_exact ? Real::exact : Real::guess};
  }
  return std::nullopt;
}

Expr truncated(const Fraction& value) {
  return select(value.numerator < 0, -(-value).floor(), value.floor());
}

bool agree_at_every_size(const Expr& original, const Expr& candidate) {
  std::vector<Var> symbols;
  visit(original, [&](const Expr& part) {
    if (part->op == Op::variable) symbols.push_back(part);
  });
  if (symbols.size() != 1 || !lies_within(symbols[0], most_trials)) return false;
  const Expr agree = eq(original, cast(original->dtype, candidate));
  for (int64_t size = symbols[0]->range.min; size <= symbols[0]->range.max; ++size) {
    if (substitute(agree, {{symbols[0], size}}).as_int() != 1) return false;
  }
  return true;
}

/// Takes an expression from its leaves up, and remembers what each part is in index math.
class Lifter {
 public:
  void lift(const Expr& part) {
    if (is_float(part->dtype)) {
      if (const auto real = real_of(part)) reals_.emplace(part, *real);
    } else if (const auto index = index_of(part)) {
      const Expr simplest = simplify(*index);
      if (fits(simplest, part->dtype)) indices_[part] = simplest;
    }
  }

  Expr best_for(const Expr& expr) const {
    if (const auto index = indices_.find(expr); index != indices_.end())
      return cast(expr->dtype, index->second);
    const auto real = reals_.find(expr);
    const bool is_whole = real != reals_.end() && real->second.accuracy == Real::exact &&
                          real->second.value.denominator == Expr(1);
    return is_whole ? cast(expr->dtype, real->second.value.numerator) : simplify(expr);
  }

 private:
  static bool fits(const Expr& index, DType dtype) {
    if (dtype == DType::i64 || dtype == DType::boolean) return true;
    const Interval range = Analyzer().bounds(index);
    return range.min >= lowest(dtype).int_value() &&
           range.max <= (dtype == DType::u64 ? INT64_MAX : highest(dtype).int_value());
  }

  /// An i64, or for a boolean a condition on those.
  std::optional<Expr> index_of(const Expr& part) const {
    if (part->op == Op::constant || part->op == Op::variable)
      return part->dtype == DType::boolean ? part : cast(DType::i64, part);
    if (part->op == Op::load) return std::nullopt;
    if (is_float(part->operands[0]->dtype)) return index_of_reals(part);
    std::vector<Expr> x;
    for (const Expr& operand : part->operands) {
      if (!indices_.contains(operand)) return std::nullopt;
      x.push_back(indices_.at(operand));
    }
    switch (part->op) {
      case Op::cast:
        if (part->dtype == DType::boolean) return ne(x[0], 0);
        return x[0]->dtype == DType::boolean ? select(x[0], 1, 0) : x[0];
      case Op::abs: return max(x[0], -x[0]);
      case Op::div: return Analyzer().can_prove(x[1] > 0) ? truncated({x[0], x[1]}) : x[0] / x[1];
      case Op::bitcast:
      case Op::shift_left:
      case Op::shift_right: return std::nullopt;
      default: return apply(part->op, std::move(x));
    }
  }

  std::optional<Expr> index_of_reals(const Expr& part) const {
    const auto x = real_operands(part);
    if (!x) return std::nullopt;
    const Real& a = x->front();
    const Real& b = x->back();
    if (is_comparison(part->op)) {
      const Expr condition = apply(part->op, {(a.value - b.value).numerator, 0});
      return checked(part, condition, a.accuracy == Real::exact && b.accuracy == Real::exact);
    }
    if (part->op != Op::cast || part->dtype == DType::boolean) return std::nullopt;
    return checked(part, truncated(a.value), a.accuracy != Real::guess);
  }

  std::optional<Real> real_of(const Expr& part) const {
    if (part->op == Op::constant) return real_constant(part);
    if (part->op == Op::cast && indices_.contains(part->operands[0])) {
      const Expr& index = indices_.at(part->operands[0]);
      return rounded_to(part->dtype, {index->dtype == DType::boolean ? select(index, 1, 0) : index}, true);
    }
    const auto x = part->op == Op::load || part->op == Op::variable ? std::nullopt : real_operands(part);
    if (!x) return std::nullopt;
    const Fraction& a = x->front().value;
    const Fraction& b = x->back().value;
    const bool are_exact = x->front().accuracy == Real::exact && x->back().accuracy == Real::exact;
    const auto result = [&](const Fraction& value) { return rounded_to(part->dtype, value, are_exact); };
    switch (part->op) {
      case Op::cast: return part->dtype == DType::f64 ? x->front() : result(a);
      case Op::neg: return Real{-a, x->front().accuracy};
      case Op::add: return result(a + b);
      case Op::sub: return result(a - b);
      case Op::mul: return result(a * b);
      case Op::div:
        if (Analyzer().can_prove(b.numerator < 0)) return result(-a / -b);
        return Analyzer().can_prove(b.numerator > 0) ? result(a / b) : std::nullopt;
      case Op::min:
      case Op::max:
        return result({apply(part->op, {a.numerator * b.denominator, b.numerator * a.denominator}),
                       a.denominator * b.denominator});
      case Op::floor:
      case Op::ceil: {
        const auto whole =
            checked(part, part->op == Op::floor ? a.floor() : a.ceil(), x->front().accuracy != Real::guess);
        return whole ? rounded_to(part->dtype, {*whole}, true) : std::nullopt;
      }
      default: return std::nullopt;
    }
  }

  std::optional<std::vector<Real>> real_operands(const Expr& part) const {
    if (!std::ranges::all_of(part->operands, [&](const Expr& operand) { return reals_.contains(operand); }))
      return std::nullopt;
    return map_to_vector(part->operands, [&](const Expr& operand) { return reals_.at(operand); });
  }

  static std::optional<Expr> checked(const Expr& original, const Expr& candidate, bool is_proved) {
    return is_proved || agree_at_every_size(original, candidate) ? std::optional(candidate) : std::nullopt;
  }

  std::unordered_map<Expr, Expr> indices_;
  std::unordered_map<Expr, Real> reals_;
};

}  // namespace

Expr integer_form(const Expr& expr) {
  if (expr->operands.empty()) return simplify(expr);
  Lifter lifter;
  visit(expr, [&](const Expr& part) { lifter.lift(part); });
  return lifter.best_for(expr);
}

}  // namespace heddle::tir
