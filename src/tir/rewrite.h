#pragma once

#include <functional>
#include <unordered_map>

#include "tir/stmt.h"

/// Walking and rewriting expressions and statements. A shared subexpression is handled once.
namespace heddle::tir {

using ExprMap = std::function<Expr(const Expr&)>;
using Substitution = std::unordered_map<Expr, Expr>;
using BufferMap = std::unordered_map<Buffer, Buffer>;

/// Calls `visitor` on every subexpression, operands first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);
/// Rebuilds `expr` from the leaves up, passing each rebuilt node through `rule`.
Expr rewrite(const Expr& expr, const ExprMap& rule);

Substitution pair_up(const std::vector<Expr>& from, const std::vector<Expr>& to);
/// Replaces whole subexpressions, usually variables, all at once.
Expr substitute(const Expr& expr, const Substitution& substitution);
std::vector<Expr> substitute(const std::vector<Expr>& exprs, const Substitution& substitution);
void substitute(Body& body, const Substitution& substitution);

bool uses(const Expr& expr, const Expr& part);
bool uses_any(const Expr& expr, std::span<const Var> vars);
std::vector<Expr> loads_in(const Expr& expr);
bool checks_an_index(const Expr& expr);

/// The statements directly inside `stmt`.
std::vector<Body*> bodies_of(Stmt& stmt);
/// Calls `visitor` on every statement, outer ones first.
void walk(const Body& body, const std::function<void(const Stmt&)>& visitor);
void walk(Body& body, const std::function<void(Stmt&)>& visitor);
std::vector<const Block*> blocks_in(const Body& body);
std::vector<Block*> blocks_in(Body& body);
bool has_reduction(const Func& func);

/// Replaces each whole expression that `stmt` itself holds, targets included.
void map_own_exprs(Stmt& stmt, const ExprMap& map);
/// The same, for every statement.
void map_exprs(Body& body, const ExprMap& map);
/// Calls `visitor` on each whole expression of every statement.
void for_each_expr(const Body& body, const std::function<void(const Expr&)>& visitor);

/// Rewrites every load and target of `buffer`, given its indices.
void rewrite_accesses(Body& body, const Buffer& buffer, const std::function<Expr(const Indices&)>& rule);
/// Redirects accesses to other buffers of the same rank.
Expr replace_buffers(const Expr& expr, const BufferMap& replacements);

/// Maps the block's iterators to their bindings.
Substitution bindings_of(const Block& block);

}  // namespace heddle::tir
