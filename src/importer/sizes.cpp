#include "importer/sizes.h"

#include "support/error.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::importer {

using tir::Expr;
using tir::Op;

std::string describe_need(const Expr& condition) {
  if (!is_comparison(condition->op)) return fmt::format("its sizes must satisfy {}", to_text(condition));
  const Expr& a = condition->operands[0];
  const Expr& b = condition->operands[1];
  // The simplifier says that 2 * n is a multiple of 4 as `n % 2 * 2 == 0`.
  const Expr& rest = a->op == Op::mul && a->operands[1].as_int() ? a->operands[0] : a;
  if (condition->op == Op::eq && rest->op == Op::floor_mod && b == Expr(0))
    return fmt::format("{} must be a multiple of {}", to_text(rest->operands[0]), to_text(rest->operands[1]));
  if (condition->op == Op::le) return fmt::format("{} must be at least {}", to_text(b), to_text(a));
  const char* relation = condition->op == Op::eq   ? "equal"
                         : condition->op == Op::ne ? "differ from"
                                                   : "be less than";
  return fmt::format("{} must {} {}", to_text(a), relation, to_text(b));
}

bool is_size_formula(const Expr& expr) {
  bool holds = !expr->reads_data;
  visit(expr, [&](const Expr& part) {
    const Op op = part->op;
    const bool is_arithmetic = op <= Op::le || op == Op::select || op == Op::if_then_else || op == Op::neg;
    holds &= part->dtype == DType::boolean ? op != Op::bit_xor : part->dtype == DType::i64 && is_arithmetic;
  });
  return holds;
}

}  // namespace heddle::importer
