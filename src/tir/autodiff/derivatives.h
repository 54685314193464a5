#pragma once

#include <functional>

#include "tir/expr.h"

/// The derivatives of scalar expressions, which serve graphs and kernels alike.
///
/// A *leaf* is a load or a variable of a float type. Integers, conditions and rounded values carry no
/// derivative. Where `min` or `max` ties, a constant wins, and two other values share equally. `abs` is flat
/// at 0. An operation that has no derivative, such as a `bitcast` of an active leaf, throws an Error that
/// names it.
namespace heddle::tir {

using IsActive = std::function<bool(const Expr& leaf)>;

/// The active leaves that `expr` has a derivative with respect to, each once.
std::vector<Expr> active_leaves(const Expr& expr, const IsActive& is_active);

/// The tangent of `expr`, given that of each leaf. An undefined expression stands for zero, there and in the
/// result.
Expr tangent_of(const Expr& expr, const std::function<Expr(const Expr& leaf)>& leaf_tangent);

/// What one leaf adds to its adjoint.
struct Adjoint {
  Expr leaf;
  /// The conditions of the `if_then_else`s around the leaf, outermost first. Each may be evaluated only where
  /// those before it hold, and `value` and the leaf's indices only where all do.
  std::vector<Expr> guards;
  Expr value;  ///< Exactly 0 where a `select` passes the leaf over, even if that side is not finite.
};

/// Passes `seed`, the adjoint of `expr`, back to the active leaves. A leaf appears once for each list of
/// guards.
std::vector<Adjoint> adjoints_of(const Expr& expr, const Expr& seed, const IsActive& is_active);

/// `value` where all the guards hold, and 0 elsewhere.
Expr guarded(std::span<const Expr> guards, Expr value);

}  // namespace heddle::tir
