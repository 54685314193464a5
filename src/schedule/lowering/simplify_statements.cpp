#include "schedule/lowering/passes.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

Body simplified(Body body, const Analyzer& known);

void append(Body& body, Body more) { std::ranges::move(more, std::back_inserter(body)); }

/// What is known of a loaded value would not survive a store.
Analyzer assuming(Analyzer known, const Expr& condition) {
  for (const Expr& part : conjuncts(condition)) {
    if (loads_in(part).empty()) known.assume(part);
  }
  return known;
}

void append_loop(Body& result, For loop, Analyzer known) {
  if (known.bounds(loop.extent).max <= 0) return;
  const bool runs_once = loop.extent.as_int() == 1;
  if (runs_once) substitute(loop.body, {{loop.var, 0}});
  known.bind(loop.var, loads_in(loop.extent).empty() ? loop.extent : Expr(known.bounds(loop.extent).max));
  loop.body = simplified(std::move(loop.body), known);
  if (runs_once || loop.body.empty()) {
    append(result, std::move(loop.body));
  } else {
    result.emplace_back(std::move(loop));
  }
}

void append_branch(Body& result, If branch, const Analyzer& known) {
  if (const auto holds = branch.condition.as_int()) {
    append(result, simplified(std::move(*holds != 0 ? branch.then_body : branch.else_body), known));
    return;
  }
  branch.then_body = simplified(std::move(branch.then_body), assuming(known, branch.condition));
  branch.else_body = simplified(std::move(branch.else_body), assuming(known, !branch.condition));
  if (!branch.then_body.empty() || !branch.else_body.empty()) result.emplace_back(std::move(branch));
}

Body simplified(Body body, const Analyzer& known) {
  Body result;
  for (Stmt& stmt : body) {
    map_own_exprs(stmt, [&](const Expr& expr) { return known.simplify(expr); });
    if (auto* loop = stmt.as<For>()) {
      append_loop(result, std::move(*loop), known);
    } else if (auto* branch = stmt.as<If>()) {
      append_branch(result, std::move(*branch), known);
    } else {
      for (Body* inner : bodies_of(stmt)) *inner = simplified(std::move(*inner), known);
      result.push_back(std::move(stmt));
    }
  }
  return result;
}

Body unrolled(Body body) {
  Body result;
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) *inner = unrolled(std::move(*inner));
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::unrolled) {
      result.push_back(std::move(stmt));
      continue;
    }
    for (int64_t i = 0; i < loop->extent.int_value(); ++i) {
      Body copy = loop->body;
      substitute(copy, {{loop->var, i}});
      append(result, std::move(copy));
    }
  }
  return result;
}

}  // namespace

void simplify_statements(Func& func) { func.body = simplified(std::move(func.body), {}); }
void unroll_loops(Func& func) { func.body = unrolled(std::move(func.body)); }

}  // namespace heddle::schedule
