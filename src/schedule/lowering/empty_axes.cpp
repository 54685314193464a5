#include <algorithm>

#include "schedule/lowering/passes.h"
#include "tir/analyzer.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// The checks in an access's own indices whose axes may be empty.
void collect_checks(const Expr& part, std::vector<Expr>& checks) {
  if (part->op == Op::checked_index && Analyzer().bounds(part->operands[1]).min <= 0) checks.push_back(part);
  if (part->op == Op::load || part->op == Op::checked_index || part->op == Op::if_then_else) return;
  for (const Expr& operand : part->operands) collect_checks(operand, checks);
}

std::vector<Expr> checks_of(const Expr& access) {
  std::vector<Expr> checks;
  for (const Expr& index : access->operands) collect_checks(index, checks);
  return checks;
}

Expr is_satisfiable(const Expr& check) { return Expr(0) < check->operands[1]; }

Expr guard_load(const Expr& part) {
  Expr guarded = part;
  for (const Expr& check : part->op == Op::load ? checks_of(part) : std::vector<Expr>{})
    guarded = if_then_else(is_satisfiable(check), guarded, cast(part->dtype, check));
  return guarded;
}

Expr guard_loads(const Expr& expr) { return rewrite(expr, guard_load); }

Expr guard_indices(const Expr& target) {
  Indices indices = target->operands;
  for (Expr& index : indices) index = guard_loads(index);
  return target->buffer(indices);
}

void guard(Stmt& stmt) {
  if (auto* store = stmt.as<Store>()) {
    for (auto& [target, value] : store->assignments) {
      target = guard_indices(target);
      value = guard_loads(value);
    }
  } else if (auto* atomic = stmt.as<Atomic>()) {
    atomic->target = guard_indices(atomic->target);
    atomic->value = guard_loads(atomic->value);
    if (atomic->result) atomic->result = guard_indices(*atomic->result);
  } else if (stmt.as<Prefetch>() == nullptr) {
    map_own_exprs(stmt, guard_loads);
  }
  for (Body* inner : bodies_of(stmt)) std::ranges::for_each(*inner, guard);

  for (const Expr& target : targets_of(stmt)) {
    for (const Expr& check : checks_of(target)) {
      const Buffer sink("failed_check", DType::i64, {1});
      stmt = If{is_satisfiable(check), {stmt}, {Allocate{sink, {Store{{{sink(0), check}}}}}}};
    }
  }
}

}  // namespace

void guard_empty_axes(Func& func) { std::ranges::for_each(func.body, guard); }

}  // namespace heddle::schedule
