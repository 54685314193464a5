#include "tir/autodiff/derivatives.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// How a result depends on one operand. Scaling is its own transpose, so it serves both modes.
struct Partial {
  Expr operand;
  ExprMap scale;
  Expr mask = boolean(true);  ///< Where the operand matters at all.
};

Expr call(Op op, const Expr& x) { return apply(op, {x}); }
Expr zero_like(const Expr& x) { return broadcast(int_constant(x->dtype, 0), x->lanes); }
Expr masked(const Expr& mask, const Expr& value) { return select(mask, value, zero_like(value)); }
Expr opposite(const Expr& condition) {
  return condition->op == Op::bit_not ? condition->operands[0] : !condition;
}
bool is_constant(const Expr& x) { return x->op == Op::constant; }
bool is_one(const Expr& x) { return is_constant(x) && x->value.real == 1; }
bool is_leaf(const Expr& x) { return (x->op == Op::load || x->op == Op::variable) && is_float(x->dtype); }

Expr same(const Expr& d) { return d; }
Expr negated(const Expr& d) { return -d; }
ExprMap times(const Expr& factor) {
  return [factor](const Expr& d) { return d * factor; };
}
ExprMap over(const Expr& divisor) {
  return [divisor](const Expr& d) { return d / divisor; };
}

std::vector<Partial> partials_of_quotient(const Expr& y, const Expr& a, const Expr& b) {
  // The chain rule would take a saturated logistic function to 0 * infinity.
  if (is_one(a) && b->op == Op::add && is_one(b->operands[0]) && b->operands[1]->op == Op::exp)
    return {{b->operands[1]->operands[0], times(y * (y - 1))}};
  return {{a, over(b)}, {b, times(-(y / b))}};
}

std::vector<Partial> partials_of_extreme(const Expr& y, const Expr& a, const Expr& b) {
  // Asking the result rather than the operand leaves one value fewer to keep.
  if (is_constant(a) || is_constant(b))
    return {{is_constant(a) ? b : a, same, ne(y, is_constant(a) ? a : b)}};
  const ExprMap share = [a, b](const Expr& d) { return select(eq(a, b), d * 0.5, d); };
  const bool is_max = y->op == Op::max;
  return {{a, share, !(is_max ? a < b : b < a)}, {b, share, !(is_max ? b < a : a < b)}};
}

/// The table.
std::vector<Partial> partials_of(const Expr& y) {
  if (!is_float(y->dtype) || y->operands.empty()) return {};
  const Expr& a = y->operands.front();
  const Expr& b = y->operands.back();
  switch (y->op) {
    case Op::cast:
    case Op::tf32: return {{a, same}};
    case Op::add: return {{a, same}, {b, same}};
    case Op::sub: return {{a, same}, {b, negated}};
    case Op::neg: return {{a, negated}};
    case Op::mul:
      if (a == b) return {{a, times(a * 2)}};
      // The factors keep their order, which tells the schedule rules a contraction's data from its weights.
      return {{a, times(b)}, {b, [a](const Expr& d) { return a * d; }}};
    case Op::div: return partials_of_quotient(y, a, b);
    case Op::rem: return {{a, same}, {b, times(call(Op::round, (y - a) / b))}};
    case Op::min:
    case Op::max: return partials_of_extreme(y, a, b);
    case Op::select:
    case Op::if_then_else: return {{y->operands[1], same, a}, {b, same, opposite(a)}};
    case Op::abs: return {{a, [a](const Expr& d) { return select(a < 0, -d, d); }, ne(a, 0)}};
    case Op::sqrt: return {{a, over(y * 2)}};
    case Op::exp: return {{a, times(y)}};
    case Op::expm1: return {{a, times(y + 1)}};
    case Op::log: return {{a, over(a)}};
    case Op::log1p: return {{a, over(a + 1)}};
    case Op::erf: return {{a, times(call(Op::exp, -(a * a)) * (2 * std::numbers::inv_sqrtpi))}};
    case Op::sin: return {{a, times(call(Op::cos, a))}};
    case Op::cos: return {{a, times(-call(Op::sin, a))}};
    case Op::tan: return {{a, times(1 + y * y)}};
    case Op::asin: return {{a, over(call(Op::sqrt, (1 - a) * (1 + a)))}};
    case Op::acos: return {{a, over(-call(Op::sqrt, (1 - a) * (1 + a)))}};
    case Op::atan: return {{a, over(1 + a * a)}};
    case Op::sinh: return {{a, times(call(Op::cosh, a))}};
    case Op::cosh: return {{a, times(call(Op::sinh, a))}};
    case Op::tanh: return {{a, times(1 - y * y)}};
    case Op::asinh: return {{a, over(call(Op::sqrt, a * a + 1))}};
    case Op::acosh: return {{a, over(call(Op::sqrt, (a - 1) * (a + 1)))}};
    case Op::atanh: return {{a, over((1 - a) * (1 + a))}};
    case Op::pow:
      return {{a, times(b * apply(Op::pow, {a, b - 1})), ne(b, 0)},
              {b, times(y * call(Op::log, a)), ne(a, 0)}};
    default: return {};
  }
}

/// The parts of an expression that vary with its active leaves.
class Activity {
 public:
  explicit Activity(const IsActive& is_active) : is_active_(is_active) {}

  bool varies(const Expr& expr) { return is_leaf(expr) ? is_active_(expr) : !partials(expr).empty(); }

  /// Those with respect to the operands that vary.
  const std::vector<Partial>& partials(const Expr& expr) {
    if (const auto found = partials_.find(expr); found != partials_.end()) return found->second;
    refuse_if_opaque(expr);
    std::vector<Partial> all = partials_of(expr);
    std::erase_if(all, [&](const Partial& partial) { return !varies(partial.operand); });
    return partials_[expr] = std::move(all);
  }

  /// Operands first. The sides of an `if_then_else` are left out unless `enters_guards`.
  std::vector<Expr> varying_parts(const Expr& root, bool enters_guards) {
    std::vector<Expr> parts;
    const std::function<void(const Expr&)> add = [&](const Expr& expr) {
      if (contains(parts, expr)) return;
      if (enters_guards || expr->op != Op::if_then_else) {
        for (const Partial& partial : partials(expr)) add(partial.operand);
      }
      parts.push_back(expr);
    };
    if (varies(root)) add(root);
    return parts;
  }

 private:
  void refuse_if_opaque(const Expr& expr) const {
    const bool is_opaque =
        expr->op == Op::bitcast || expr->op == Op::shuffle_xor || expr->op == Op::broadcast;
    if (!is_opaque || !is_float(expr->dtype)) return;
    visit(expr, [&](const Expr& part) {
      if (is_leaf(part) && is_active_(part)) fail("{} has no derivative", name_of(expr->op));
    });
  }

  const IsActive& is_active_;
  std::unordered_map<Expr, std::vector<Partial>> partials_;
};

/// An adjoint that counts only where its mask holds. The mask is applied last, since 0 times NaN is not 0.
struct Masked {
  Expr mask;
  Expr value;
};

Masked operator+(const Masked& a, const Masked& b) {
  if (a.mask == b.mask) return {a.mask, a.value + b.value};
  if (a.mask == opposite(b.mask)) return {boolean(true), select(a.mask, a.value, b.value)};
  return {a.mask || b.mask, masked(a.mask, a.value) + masked(b.mask, b.value)};
}

void sweep_back(const Expr& root, const Masked& seed, const std::vector<Expr>& guards, Activity& activity,
                std::vector<Adjoint>& found) {
  std::unordered_map<Expr, Masked> adjoints{{root, seed}};
  const std::vector<Expr> parts = activity.varying_parts(root, false);
  for (size_t i = parts.size(); i-- > 0;) {
    const Expr& part = parts[i];
    const Masked adjoint = adjoints.at(part);
    if (is_leaf(part)) found.push_back({part, guards, masked(adjoint.mask, adjoint.value)});
    for (const Partial& partial : activity.partials(part)) {
      if (part->op == Op::if_then_else) {
        sweep_back(partial.operand, adjoint, concatenate(guards, {partial.mask}), activity, found);
        continue;
      }
      const Masked share{adjoint.mask && partial.mask,
                         cast(partial.operand->dtype, partial.scale(adjoint.value))};
      if (const auto [entry, is_new] = adjoints.emplace(partial.operand, share); !is_new)
        entry->second = entry->second + share;
    }
  }
}

}  // namespace

std::vector<Expr> active_leaves(const Expr& expr, const IsActive& is_active) {
  std::vector<Expr> parts = Activity(is_active).varying_parts(expr, true);
  std::erase_if(parts, std::not_fn(is_leaf));
  return parts;
}

Expr tangent_of(const Expr& expr, const std::function<Expr(const Expr& leaf)>& leaf_tangent) {
  const IsActive is_active = [&](const Expr& leaf) { return leaf_tangent(leaf).defined(); };
  Activity activity(is_active);
  Substitution tangents;
  const auto tangent_or_zero = [&](const Expr& x) {
    return tangents.contains(x) ? tangents.at(x) : zero_like(x);
  };
  for (const Expr& part : activity.varying_parts(expr, true)) {
    Expr tangent;
    if (is_leaf(part)) {
      tangent = leaf_tangent(part);
    } else if (part->op == Op::select || part->op == Op::if_then_else) {
      const std::vector<Expr>& operands = part->operands;
      tangent = apply(part->op, {operands[0], tangent_or_zero(operands[1]), tangent_or_zero(operands[2])});
    } else {
      for (const Partial& partial : activity.partials(part)) {
        const Expr term =
            masked(partial.mask, cast(part->dtype, partial.scale(tangents.at(partial.operand))));
        tangent = tangent.defined() ? tangent + term : term;
      }
    }
    tangents[part] = tangent;
  }
  return tangents[expr];
}

std::vector<Adjoint> adjoints_of(const Expr& expr, const Expr& seed, const IsActive& is_active) {
  Activity activity(is_active);
  std::vector<Adjoint> found;
  sweep_back(expr, {boolean(true), seed}, {}, activity, found);

  std::vector<Adjoint> merged;
  for (Adjoint& adjoint : found) {
    const auto twin = std::ranges::find_if(merged, [&](const Adjoint& other) {
      return other.leaf == adjoint.leaf && other.guards == adjoint.guards;
    });
    if (twin == merged.end()) {
      merged.push_back(std::move(adjoint));
    } else {
      twin->value = twin->value + adjoint.value;
    }
  }
  return merged;
}

Expr guarded(std::span<const Expr> guards, Expr value) {
  for (size_t i = guards.size(); i-- > 0;) value = if_then_else(guards[i], value, zero_like(value));
  return value;
}

}  // namespace heddle::tir
