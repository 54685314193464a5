#pragma once

#include "support/containers.h"
#include "tir/expr.h"

namespace heddle::tir {

/// What an atom of a `Linear` is the product of. Only symbolic extents give one several factors.
inline std::vector<Expr> factors_of(const Expr& atom) {
  if (atom->op != Op::mul) return {atom};
  return concatenate(factors_of(atom->operands[0]), factors_of(atom->operands[1]));
}

inline bool is_dim(const Expr& expr) { return expr->op == Op::variable && expr->range != Interval{}; }

}  // namespace heddle::tir
