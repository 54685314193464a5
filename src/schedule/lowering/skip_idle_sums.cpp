#include <algorithm>

#include "schedule/lowering/passes.h"
#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

bool is_zero(const Expr& value) {
  if (value->op == Op::broadcast) return is_zero(value->operands[0]);
  return value == int_constant(value->dtype, 0);
}

/// The choice in `target = target + if_then_else(condition, term, 0)`, where the condition depends on data.
std::optional<Expr> optional_term(const Stmt& stmt) {
  const auto* store = stmt.as<Store>();
  if (store == nullptr || store->assignments.size() != 1) return std::nullopt;
  const auto& [target, value] = store->assignments[0];
  if (value->op != Op::add || value->operands[0] != target) return std::nullopt;
  const Expr& term = value->operands[1];
  if (term->op != Op::if_then_else || !is_zero(term->operands[2]) || loads_in(term->operands[0]).empty())
    return std::nullopt;
  return term;
}

/// Rewrites a nest of loops and guards around one such sum, if no condition changes from one term to the
/// next.
void skip_if_idle(Stmt& nest) {
  std::vector<Axis> loops;
  std::vector<Expr> guards;
  const Stmt* inner = &nest;
  while (inner->as<Store>() == nullptr) {
    const auto* loop = inner->as<For>();
    const auto* guard = inner->as<If>();
    if (loop != nullptr && loop->kind == LoopKind::serial && loop->extent.as_int() > 0 &&
        loop->body.size() == 1) {
      loops.push_back({loop->var, loop->extent});
      inner = loop->body.data();
    } else if (guard != nullptr && guard->else_body.empty() && guard->then_body.size() == 1) {
      guards.push_back(guard->condition);
      inner = guard->then_body.data();
    } else {
      return;
    }
  }
  const auto term = optional_term(*inner);
  if (!term) return;
  const Expr target = inner->as<Store>()->assignments[0].target;
  guards.push_back((*term)->operands[0]);
  const auto changes = [&](const Expr& guard) {
    return uses_any(guard, vars_of(loops)) || std::ranges::any_of(loads_in(guard), [&](const Expr& load) {
             return load->buffer == target->buffer;
           });
  };
  if (std::ranges::any_of(guards, changes)) return;

  Body body = nest_in_loops(loops, {Store{{{target, target + (*term)->operands[1]}}}});
  for (size_t i = guards.size(); i-- > 0;) body = {If{guards[i], std::move(body)}};
  nest = std::move(body[0]);
}

}  // namespace

void skip_idle_sums(Func& func) {
  walk(func.body, [](Stmt& stmt) {
    if (stmt.as<For>() != nullptr) skip_if_idle(stmt);
  });
}

}  // namespace heddle::schedule
