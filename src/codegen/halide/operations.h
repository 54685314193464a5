#pragma once

#include <Halide.h>

#include "tir/expr.h"

/// The loop IR's scalar operations in Halide, which gives some of them another meaning or none: it leaves
/// signed overflow undefined, divides as Euclid did, and lets a minimum drop a NaN.
namespace heddle::codegen::halide {

Halide::Type type_of(DType dtype);
Halide::Expr constant_of(DType dtype, tir::Scalar value);

/// The unsigned integer with the same bits, and the reverse.
Halide::Expr as_bits(const Halide::Expr& value);
Halide::Expr from_bits(DType dtype, const Halide::Expr& bits);

/// What `expr` does, to other operands. It is no constant, variable, load or checked index.
Halide::Expr apply(const tir::Expr& expr, std::vector<Halide::Expr> operands, bool fast_math);

}  // namespace heddle::codegen::halide
