#pragma once

#include "codegen/cuda/prelude.h"
#include "tir/analyzer.h"

namespace heddle::codegen {

/// How tightly C++'s operators bind, loosest first.
enum class Precedence : uint8_t {
  conditional,
  logical_or,
  logical_and,
  bitwise,
  comparison,
  shift,
  sum,
  product,
  prefix,
  primary,
};

/// A C++ expression.
struct Code {
  std::string text;
  Precedence precedence = Precedence::primary;

  /// The text, in parentheses if it binds less tightly than `context`.
  std::string within(Precedence context) const { return precedence < context ? "(" + text + ")" : text; }
};

/// A 16-bit float is held as its bits.
std::string cuda_type(DType dtype);
/// The type that holds a value: `int` for an index that provably fits.
std::string cuda_type(const tir::Expr& expr, const tir::Analyzer& known);

/// Writes an operation that needs only the values of its operands, with the meaning that `tir::evaluate`
/// gives it. Each operand appears once, but a conditional operator may skip it.
Code write_operation(const tir::Expr& expr, const std::vector<Code>& operands, const tir::Analyzer& known,
                     Prelude& prelude);
/// Writes a relaxed atomic update of `element`, whose value is what that held before.
Code write_atomic(const tir::Atomic& atomic, const Code& element, const Code& value, Prelude& prelude);

}  // namespace heddle::codegen
