#include "relay/builder.h"
#include "relay/own_schedule.h"
#include "relay/passes.h"
#include "tir/rewrite.h"
#include "tir/scalar.h"
#include "topi/functions.h"

namespace heddle::relay {
namespace {

using tir::Expr;

void inline_literals(const Graph& graph, Node& node) {
  std::unordered_map<tir::Buffer, Expr> literals;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::optional<Array>& constant = graph.values[node.inputs[i]].constant;
    if (constant && constant->size() == 1)
      literals[node.definition->inputs[i]] = tir::constant(constant->dtype(), tir::read_scalar(*constant, 0));
  }
  if (literals.empty()) return;

  const tir::ExprMap put_literal = [&](const Expr& expr) {
    if (expr->op == tir::Op::pow) return topi::power(expr->operands[0], expr->operands[1]);
    const auto found = expr->op == tir::Op::load ? literals.find(expr->buffer) : literals.end();
    // A load whose index is checked stays, or a bad index would go unnoticed.
    return found == literals.end() || checks_an_index(expr) ? expr : found->second;
  };
  tir::Func func = *node.definition;
  map_exprs(func.body, [&](const Expr& expr) { return rewrite(expr, put_literal); });
  define_node(graph, node, [&](const Tensors& inputs) { return call(func, inputs); });
  // These describe inputs by position.
  node.attributes.erase(attribute::weight_channel_axis);
  node.attributes.erase(attribute::batch_norm_epsilon);
}

}  // namespace

void inline_literals(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (is_open(node)) inline_literals(graph, node);
  }
}

}  // namespace heddle::relay
