#include "relay/passes.h"
#include "relay/uses.h"
#include "support/dtype.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::relay {
namespace {

using tir::Expr;
using tir::Op;

/// Adding 0.0 is not neutral: it turns -0.0 into 0.0. Integer identities fold as expressions are built.
Expr without_neutral_operand(const Expr& expr) {
  if (expr->operands.size() != 2 || !is_float(expr->dtype)) return expr;
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands[1];
  const Expr one = tir::float_constant(expr->dtype, 1);
  if ((expr->op == Op::mul || expr->op == Op::div) && b == one) return a;
  if (expr->op == Op::mul && a == one) return b;
  if (expr->op == Op::sub && b == tir::float_constant(expr->dtype, 0)) return a;
  return expr;
}

Bypass copied_input(const Node& node) {
  if (!is_computed(node)) return std::nullopt;
  const tir::Func& func = *node.definition;
  const std::vector<const tir::Block*> blocks = blocks_in(func.body);
  if (blocks.size() != 1 || blocks[0]->combiner || blocks[0]->assignments.size() != 1) return std::nullopt;
  const auto& [target, value] = blocks[0]->assignments[0];
  const Expr source = rewrite(value, without_neutral_operand);
  for (size_t i = 0; i < func.inputs.size(); ++i) {
    const tir::Buffer& input = func.inputs[i];
    if (input.shape() != target->buffer.shape()) continue;
    const tir::Analyzer known(axes_of(*blocks[0]));
    if (known.simplify(source) == known.simplify(input(target->operands))) return std::vector{node.inputs[i]};
  }
  return std::nullopt;
}

}  // namespace

void remove_identities(Graph& graph) { bypass_nodes(graph, copied_input); }

}  // namespace heddle::relay
