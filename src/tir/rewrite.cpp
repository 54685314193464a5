#include "tir/rewrite.h"

#include <unordered_set>

#include "support/containers.h"

namespace heddle::tir {
namespace {

void visit_once(const Expr& expr, const std::function<void(const Expr&)>& visitor,
                std::unordered_set<const ExprNode*>& seen) {
  if (!seen.insert(expr.operator->()).second) return;
  for (const Expr& operand : expr->operands) visit_once(operand, visitor, seen);
  visitor(expr);
}

Expr rewrite_once(const Expr& expr, const ExprMap& rule, Substitution& done) {
  if (const auto found = done.find(expr); found != done.end()) return found->second;
  auto operands =
      map_to_vector(expr->operands, [&](const Expr& operand) { return rewrite_once(operand, rule, done); });
  Expr result = with_operands(expr, std::move(operands));
  if (rule) result = rule(result);
  return done[expr] = result;
}

/// Serves const and mutable statements alike.
template <class AnyStmt, class Visitor>
void for_each_own_expr(AnyStmt& stmt, const Visitor& visitor) {
  const auto visit_assignments = [&](auto& assignments) {
    for (auto& assignment : assignments) {
      visitor(assignment.target);
      visitor(assignment.value);
    }
  };
  if (auto* loop = stmt.template as<For>()) visitor(loop->extent);
  if (auto* branch = stmt.template as<If>()) visitor(branch->condition);
  if (auto* prefetch = stmt.template as<Prefetch>()) visitor(prefetch->element);
  if (auto* atomic = stmt.template as<Atomic>()) {
    visitor(atomic->target);
    visitor(atomic->value);
    if (atomic->result) visitor(*atomic->result);
  }
  if (auto* call = stmt.template as<WarpCall>()) {
    for (auto& result : call->results) visitor(result);
    for (auto& operand : call->operands) visitor(operand);
  }
  if (auto* store = stmt.template as<Store>()) visit_assignments(store->assignments);
  if (auto* block = stmt.template as<Block>()) {
    for (auto& iter : block->iters) {
      visitor(iter.extent);
      visitor(iter.binding);
    }
    visitor(block->predicate);
    visit_assignments(block->assignments);
  }
}

}  // namespace

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
  std::unordered_set<const ExprNode*> seen;
  visit_once(expr, visitor, seen);
}

Expr rewrite(const Expr& expr, const ExprMap& rule) {
  Substitution done;
  return rewrite_once(expr, rule, done);
}

Substitution pair_up(const std::vector<Expr>& from, const std::vector<Expr>& to) {
  Substitution substitution;
  for (size_t i = 0; i < from.size(); ++i) substitution[from[i]] = to.at(i);
  return substitution;
}

Expr substitute(const Expr& expr, const Substitution& substitution) {
  Substitution done = substitution;
  return rewrite_once(expr, nullptr, done);
}

std::vector<Expr> substitute(const std::vector<Expr>& exprs, const Substitution& substitution) {
  Substitution done = substitution;
  return map_to_vector(exprs, [&](const Expr& expr) { return rewrite_once(expr, nullptr, done); });
}

void substitute(Body& body, const Substitution& substitution) {
  Substitution done = substitution;
  map_exprs(body, [&](const Expr& expr) { return rewrite_once(expr, nullptr, done); });
}

bool uses(const Expr& expr, const Expr& part) { return uses_any(expr, std::span(&part, 1)); }

bool uses_any(const Expr& expr, std::span<const Var> vars) {
  constexpr int64_t cheaper_than_a_set = 64;
  if (expr->tree_size < cheaper_than_a_set) {
    return contains(vars, expr) ||
           std::ranges::any_of(expr->operands, [&](const Expr& operand) { return uses_any(operand, vars); });
  }
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= contains(vars, part); });
  return found;
}

std::vector<Expr> loads_in(const Expr& expr) {
  std::vector<Expr> loads;
  visit(expr, [&](const Expr& part) {
    if (part->op == Op::load) loads.push_back(part);
  });
  return loads;
}

bool checks_an_index(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& part) { found |= part->op == Op::checked_index; });
  return found;
}

std::vector<Body*> bodies_of(Stmt& stmt) {
  if (auto* loop = stmt.as<For>()) return {&loop->body};
  if (auto* allocate = stmt.as<Allocate>()) return {&allocate->body};
  if (auto* branch = stmt.as<If>()) return {&branch->then_body, &branch->else_body};
  return {};
}

void walk(Body& body, const std::function<void(Stmt&)>& visitor) {
  for (Stmt& stmt : body) {
    visitor(stmt);
    for (Body* inner : bodies_of(stmt)) walk(*inner, visitor);
  }
}

void walk(const Body& body, const std::function<void(const Stmt&)>& visitor) {
  walk(const_cast<Body&>(body), [&](Stmt& stmt) { visitor(stmt); });
}

std::vector<Block*> blocks_in(Body& body) {
  std::vector<Block*> blocks;
  walk(body, [&](Stmt& stmt) {
    if (auto* block = stmt.as<Block>()) blocks.push_back(block);
  });
  return blocks;
}

std::vector<const Block*> blocks_in(const Body& body) {
  const std::vector<Block*> blocks = blocks_in(const_cast<Body&>(body));
  return {blocks.begin(), blocks.end()};
}

bool has_reduction(const Func& func) {
  return std::ranges::any_of(blocks_in(func.body),
                             [](const Block* block) { return block->combiner.has_value(); });
}

void map_own_exprs(Stmt& stmt, const ExprMap& map) {
  for_each_own_expr(stmt, [&](Expr& expr) { expr = map(expr); });
}

void map_exprs(Body& body, const ExprMap& map) {
  walk(body, [&](Stmt& stmt) { map_own_exprs(stmt, map); });
}

void for_each_expr(const Body& body, const std::function<void(const Expr&)>& visitor) {
  walk(body, [&](const Stmt& stmt) { for_each_own_expr(stmt, visitor); });
}

void rewrite_accesses(Body& body, const Buffer& buffer, const std::function<Expr(const Indices&)>& rule) {
  Substitution done;
  const ExprMap rewrite_access = [&](const Expr& expr) {
    return expr->op == Op::load && expr->buffer == buffer ? rule(expr->operands) : expr;
  };
  map_exprs(body, [&](const Expr& expr) { return rewrite_once(expr, rewrite_access, done); });
}

Expr replace_buffers(const Expr& expr, const BufferMap& replacements) {
  return rewrite(expr, [&](const Expr& part) {
    const auto found = part->op == Op::load ? replacements.find(part->buffer) : replacements.end();
    return found == replacements.end() ? part : found->second(part->operands);
  });
}

Substitution bindings_of(const Block& block) {
  Substitution bindings;
  for (const Iter& iter : block.iters) bindings[iter.var] = iter.binding;
  return bindings;
}

}  // namespace heddle::tir
