#include "schedule/lowering/passes.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// The conditions that guard every statement. A prefetch does not count: it is only a hint.
std::vector<Expr> shared_guards(const Body& body) {
  std::optional<std::vector<Expr>> shared;
  for (const Stmt& stmt : body) {
    if (stmt.as<Prefetch>() != nullptr) continue;
    const auto* branch = stmt.as<If>();
    if (branch == nullptr || !branch->else_body.empty()) return {};
    const std::vector<Expr> own = conjuncts(branch->condition);
    if (!shared) shared = own;
    std::erase_if(*shared,
                  [&](const Expr& guard) { return !contains(own, guard) || !loads_in(guard).empty(); });
  }
  return shared.value_or(std::vector<Expr>{});
}

bool names_a_dim(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= part->op == Op::variable && part->range != Interval{}; });
  return found;
}

/// Where a guard fails for good once a symbolic extent runs out, a loop may be far longer than its work. This
/// cuts a serial one short, and gives the conditions for any iteration at all to run.
std::vector<Expr> stop_early(For& loop, const std::vector<Expr>& guards) {
  std::vector<Expr> at_first;
  for (const Expr& guard : guards) {
    const std::optional<Linear> slack = slack_of(guard);
    const int64_t growth =
        slack && names_a_dim(guard) ? stride_of(slack->to_expr(), loop.var).value_or(0) : 0;
    if (growth >= 0) continue;
    const Expr room = substitute(slack->to_expr(), {{loop.var, 0}});
    at_first.push_back(simplify(Expr(0) <= room));
    if (loop.kind == LoopKind::serial && loop.extent.as_int())
      loop.extent = simplify(min(loop.extent, floor_div(room, -growth) + 1));
  }
  return at_first;
}

void hoist_in(Body& body) {
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) hoist_in(*inner);
    auto* loop = stmt.as<For>();
    if (loop == nullptr) continue;
    std::vector<Expr> guards = shared_guards(loop->body);
    if (guards.empty()) continue;
    // Simplification removes the inner copies.
    if (loop->kind != LoopKind::vectorized) loop->body = {If{all_of(guards), std::move(loop->body)}};
    guards = concatenate(guards, stop_early(*loop, guards));
    std::erase_if(guards, [&](const Expr& guard) { return uses(guard, loop->var); });
    if (!guards.empty() && loop->kind != LoopKind::parallel) stmt = If{all_of(guards), {std::move(*loop)}};
  }
}

}  // namespace

void hoist_guards(Func& func) { hoist_in(func.body); }

}  // namespace heddle::schedule
