#pragma once

#include <optional>

#include "tir/expr.h"

/// 2 to a float32 power, with 0 in place of a subnormal result. That is one instruction on a GPU, where
/// keeping the subnormals takes four or more.
namespace heddle::tir {

inline Expr flushed_power_of_two(const Expr& exponent) {
  constexpr double least_normal_exponent = -126;
  return select(exponent < least_normal_exponent, 0,
                apply(Op::pow, {float_constant(DType::f32, 2), exponent}));
}

/// Nothing unless `expr` is such a power.
inline std::optional<Expr> flushed_exponent_of(const Expr& expr) {
  if (expr->op != Op::select || expr->dtype != DType::f32 || expr->lanes != 1 ||
      expr->operands[2]->op != Op::pow)
    return std::nullopt;
  const Expr& exponent = expr->operands[2]->operands[1];
  return expr == flushed_power_of_two(exponent) ? std::optional(exponent) : std::nullopt;
}

}  // namespace heddle::tir
