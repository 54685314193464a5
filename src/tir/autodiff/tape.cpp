#include "tir/autodiff/tape.h"

#include <algorithm>

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/autodiff/derivatives.h"
#include "tir/barriers.h"
#include "tir/printer.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// Without a bound, a chain of scalars that each use the last twice would grow exponentially.
constexpr int64_t largest_formula = 256;

/// Bounds in terms of symbolic extents alone. An undefined expression stands for no bound.
class Limits {
 public:
  explicit Limits(std::span<const For* const> loops) : loops_(loops) {}

  Expr most_trips(const For& loop) const {
    const Expr most = limit(loop.extent, true);
    return most.defined() ? simplify(max(most, 0)) : most;
  }

 private:
  Expr limit(const Expr& expr, bool is_upper) const {
    const auto loop = std::ranges::find(loops_, expr, &For::var);
    if (loop != loops_.end()) return is_upper ? both(Op::sub, most_trips(**loop), 1) : 0;
    if (expr->op == Op::constant || expr->op == Op::variable) return expr;
    if (expr->op == Op::load || expr->op == Op::cast) return {};
    const Expr& a = expr->operands.front();
    const Expr& b = expr->operands.back();
    const bool scales = Analyzer().can_prove(b > 0) && limit(b, true) == b;
    switch (expr->op) {
      case Op::add: return both(Op::add, limit(a, is_upper), limit(b, is_upper));
      case Op::sub: return both(Op::sub, limit(a, is_upper), limit(b, !is_upper));
      case Op::mul: return scales ? both(Op::mul, limit(a, is_upper), b) : limit_of_product(a, b, is_upper);
      case Op::floor_div: return scales ? both(Op::floor_div, limit(a, is_upper), b) : fixed(expr);
      case Op::floor_mod: return scales ? (is_upper ? b - 1 : 0) : fixed(expr);
      case Op::checked_index: return is_upper ? both(Op::sub, limit(b, true), 1) : 0;
      case Op::min:
      case Op::max: return limit_of_extreme(expr->op, limit(a, is_upper), limit(b, is_upper), is_upper);
      case Op::select:
      case Op::if_then_else:
        return both(is_upper ? Op::max : Op::min, limit(expr->operands[1], is_upper), limit(b, is_upper));
      default: return fixed(expr);
    }
  }

  Expr limit_of_product(const Expr& a, const Expr& b, bool is_upper) const {
    const auto is_nonnegative = [&](const Expr& factor) {
      const Expr least = limit(factor, false);
      return least.defined() && Analyzer().can_prove(least >= 0);
    };
    return is_nonnegative(a) && is_nonnegative(b) ? both(Op::mul, limit(a, is_upper), limit(b, is_upper))
                                                  : fixed(a * b);
  }

  static Expr limit_of_extreme(Op op, const Expr& a, const Expr& b, bool is_upper) {
    const bool one_suffices = (op == Op::min) == is_upper;
    if (one_suffices && a.defined() != b.defined()) return a.defined() ? a : b;
    return both(op, a, b);
  }

  static Expr both(Op op, const Expr& a, const Expr& b) {
    return a.defined() && b.defined() ? apply(op, {a, b}) : Expr();
  }

  Expr fixed(const Expr& expr) const {
    return loads_in(expr).empty() && !uses_any(expr, map_to_vector(loops_, &For::var)) ? expr : Expr();
  }

  std::span<const For* const> loops_;
};

/// A value to keep, and the conditions under which it may be evaluated.
struct Kept {
  Expr value;
  std::vector<Expr> guards;
  Var stand_in;
};

/// Cuts the reverse code of one statement off from the loads that are lost. The cut is either at those loads,
/// or as far from them as no adjoint is involved.
class Cut {
 public:
  Cut(std::vector<Expr> reads, std::vector<Expr> lost, bool is_at_loads)
      : reads_(std::move(reads)), lost_(std::move(lost)), is_at_loads_(is_at_loads) {}

  void apply_to(Body& body, const std::vector<Expr>& guards = {}) {
    for (Stmt& stmt : body) {
      const auto* branch = stmt.as<If>();
      const std::vector<Expr> inside = branch != nullptr ? concatenate(guards, {branch->condition}) : guards;
      map_own_exprs(stmt, [&](const Expr& expr) { return apply_to(expr, guards); });
      for (Body* inner : bodies_of(stmt)) apply_to(*inner, inside);
    }
  }

  Expr apply_to(const Expr& expr, const std::vector<Expr>& guards) {
    Substitution done;
    return cut(expr, guards, done);
  }

  const std::vector<Kept>& kept() const { return kept_; }

 private:
  Expr cut(const Expr& expr, const std::vector<Expr>& guards, Substitution& done) {
    if (!uses_any(expr, lost_)) return expr;
    if (const auto found = done.find(expr); found != done.end()) return found->second;
    const auto is_primal = [&](const Expr& load) { return contains(reads_, load); };
    if (is_at_loads_ ? contains(lost_, expr) : std::ranges::all_of(loads_in(expr), is_primal))
      return done[expr] = keep(expr, guards);
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op != Op::if_then_else) {
      return done[expr] = with_operands(
                 expr, map_to_vector(operands, [&](const Expr& part) { return cut(part, guards, done); }));
    }
    return done[expr] = with_operands(expr, {cut(operands[0], guards, done),
                                             apply_to(operands[1], concatenate(guards, {operands[0]})),
                                             apply_to(operands[2], concatenate(guards, {!operands[0]}))});
  }

  Var keep(const Expr& value, const std::vector<Expr>& guards) {
    for (const Kept& kept : kept_) {
      if (kept.value == value && std::ranges::mismatch(kept.guards, guards).in1 == kept.guards.end())
        return kept.stand_in;
    }
    return kept_.emplace_back(Kept{value, guards, make_var("kept", value->dtype)}).stand_in;
  }

  std::vector<Expr> reads_;
  std::vector<Expr> lost_;
  bool is_at_loads_;
  std::vector<Kept> kept_;
};

}  // namespace

void Tape::enter(const Allocate& allocate) {
  const Store* first = allocate.body.empty() ? nullptr : allocate.body[0].as<Store>();
  if (allocate.buffer.rank() > 0 || first == nullptr) return;
  const auto& [target, value] = first->assignments[0];
  if (target->buffer != allocate.buffer || count_writes(allocate.body, allocate.buffer) > 1 ||
      !lost_reads(allocate.body[0]).empty())
    return;
  if (const Expr formula = substitute(value, formulas_); formula->tree_size <= largest_formula)
    formulas_[target] = formula;
}

std::vector<Expr> Tape::lost_reads(const Stmt& primal) const {
  std::vector<Expr> lost = reads_of(primal);
  std::erase_if(lost, [&](const Expr& load) {
    return formulas_.contains(load) || !accesses_.may_change_after(primal, load);
  });
  return lost;
}

Body Tape::record(const Stmt& primal, Body& reverse) {
  if (reverse.empty()) return {};
  Body cut_at_loads = reverse;
  const std::vector<Expr> lost = lost_reads(primal);
  Cut near(reads_of(primal), lost, true);
  Cut far(reads_of(primal), lost, false);
  near.apply_to(cut_at_loads);
  far.apply_to(reverse);
  const bool is_near_better = near.kept().size() < far.kept().size();
  if (is_near_better) reverse = std::move(cut_at_loads);
  substitute(reverse, formulas_);

  Body saves;
  for (const Kept& kept : (is_near_better ? near : far).kept()) {
    const Expr slot = add_slot(kept.value, accesses_.site_of(primal).loops);
    saves.emplace_back(Store{{{slot, guarded(kept.guards, kept.value)}}});
    substitute(reverse, {{kept.stand_in, slot}});
  }
  return saves;
}

Body Tape::record(const Stmt& primal, Expr& control) {
  if (lost_reads(primal).empty()) {
    control = substitute(control, formulas_);
    return {};
  }

  // Threads that go on to meet at a barrier agree on the value, and must be seen to agree in reverse too.
  const std::vector<const For*>& around = accesses_.site_of(primal).loops;
  std::vector<const For*> loops;
  Expr is_first_thread = boolean(true);
  for (const For* loop : around) {
    if (has_barrier(primal) && meets_at_barriers(loop->kind)) {
      is_first_thread = is_first_thread && eq(loop->var, 0);
    } else {
      loops.push_back(loop);
    }
  }
  const Expr slot = add_slot(control, loops);
  const Store save{{{slot, std::exchange(control, slot)}}};
  // The bound lets the reversed loop have a tape of its own, at the next order.
  if (const auto* loop = primal.as<For>()) {
    if (const Expr most = Limits(around).most_trips(*loop); most.defined()) control = min(slot, most);
  }
  return is_first_thread.as_int() == 1 ? Body{save} : Body{If{is_first_thread, {save}}};
}

Expr Tape::add_slot(const Expr& value, const std::vector<const For*>& loops) {
  const Shape shape = map_to_vector(loops, [&](const For* loop) {
    Expr most = Limits(loops).most_trips(*loop);
    if (!most.defined()) {
      fail(
          "cannot keep {} for the reverse sweep, since loop {} has no bound; write its extent as min({}, "
          "bound)",
          to_text(value), loop->var->name, to_text(loop->extent));
    }
    return most;
  });
  return buffers_.emplace_back(names_.fresh("tape"), value->dtype, shape)(map_to_vector(loops, &For::var));
}

}  // namespace heddle::tir
