#include "relay/formulas.h"

#include <algorithm>
#include <cmath>

#include "relay/own_schedule.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/rewrite.h"

namespace heddle::relay {

using namespace tir;

namespace {

/// A stored integer wraps and an index is taken not to, so only one that is far from wrapping becomes an
/// index.
Expr as_stored(const Expr& formula, const Analyzer& known) {
  constexpr int64_t far = int64_t{1} << 40;
  const Interval range = known.bounds(formula);
  const bool may_wrap = is_index(formula) && (range.min < -far || range.max > far);
  return may_wrap ? cast(DType::i64, cast(DType::u64, formula)) : formula;
}

bool is_factor(const Expr& expr) {
  return expr->op == Op::constant && std::isfinite(expr->value.real) && expr->value.real != 0;
}

bool converts_a_float(const Expr& expr) {
  return expr->op == Op::cast && is_float(expr->dtype) && is_float(expr->operands[0]->dtype);
}

}  // namespace

Formulas::Formulas(const Graph& graph)
    : graph_(graph), producers_(graph.values.size()), placeholders_(graph) {
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (!is_open(graph.nodes[node])) continue;
    for (const ValueId output : graph.nodes[node].outputs) producers_[output] = node;
  }
}

const Tensor& Formulas::definition_of(ValueId value) {
  if (!definitions_.contains(value)) {
    const Node& node = graph_.nodes[producers_[value].value()];
    const Tensors results =
        call(*node.definition, map_to_vector(node.inputs, [&](ValueId input) { return tensor_of(input); }));
    for (size_t i = 0; i < results.size(); ++i) definitions_[node.outputs[i]] = results[i];
  }
  return definitions_.at(value);
}

Expr Formulas::without_stages(const Expr& expr, const Analyzer& known) {
  return rewrite(known.simplify(expr), [&](const Expr& part) {
    if (part->op != Op::load || !part->buffer->definition || part->buffer->definition->combiner) return part;
    const Definition& stage = *part->buffer->definition;
    const Expr formula =
        substitute(stage.values[part->buffer->result], pair_up(vars_of(stage.spatial), part->operands));
    return as_stored(without_stages(formula, known), known);
  });
}

Expr Formulas::open(const Expr& element, const Analyzer& known) {
  return known.simplify(without_stages(definition_of(value_in(element).value())(element->operands), known));
}

Expr Formulas::open_all(const Expr& expr, const Analyzer& known,
                        const std::function<bool(ValueId)>& accepts) {
  Substitution opened;
  const ExprMap open_load = [&](const Expr& part) {
    const auto value = value_in(part);
    if (!value || !producers_[*value]) return part;
    if (!opened.contains(part)) {
      const Expr formula = accepts(*value) ? rewrite(open(part, known), open_load) : part;
      opened[part] = formula;
    }
    return opened.at(part);
  };
  return known.simplify(rewrite(expr, open_load));
}

Expr Formulas::term_of(const Expr& reduction, const Indices& position, const Analyzer& known) {
  const Definition& definition = *reduction->buffer->definition;
  const Substitution at = pair_up(vars_of(concatenate(definition.spatial, definition.reduced)),
                                  concatenate(reduction->operands, position));
  return known.simplify(without_stages(substitute(definition.values[reduction->buffer->result], at), known));
}

void Formulas::define(Node& node, const Tensor& result) const {
  // In order of first use, so that alike nodes get the same definition.
  Tensors seen{result};
  Tensors inputs;
  for (size_t i = 0; i < seen.size(); ++i) {
    const Tensor tensor = seen[i];
    if (!tensor->definition) inputs.push_back(tensor);
    for (const Expr& value : tensor->definition ? tensor->definition->values : Tuple{}) {
      for (const Expr& load : loads_in(value)) push_unique(seen, load->buffer);
    }
  }
  node.inputs =
      map_to_vector(inputs, [&](const Tensor& input) { return placeholders_.value_of(input).value(); });
  define_node(node, inputs, {result});
}

Expr without_rounding(const Expr& expr) {
  return converts_a_float(expr) ? without_rounding(expr->operands[0]) : expr;
}

Scaled split_factor(const Expr& expr, bool rounds) {
  const auto times = [&](const Expr& rest, double factor) {
    Scaled scaled = split_factor(rest, rounds);
    scaled.factor *= factor;
    return scaled;
  };
  const std::vector<Expr>& operands = expr->operands;
  if (converts_a_float(expr) && (rounds || size_of(operands[0]->dtype) < size_of(expr->dtype)))
    return times(operands[0], 1);
  if (expr->op == Op::mul && is_factor(operands[0])) return times(operands[1], operands[0]->value.real);
  if (expr->op == Op::mul && is_factor(operands[1])) return times(operands[0], operands[1]->value.real);
  if (expr->op == Op::div && is_factor(operands[1])) return times(operands[0], 1 / operands[1]->value.real);
  return {expr};
}

}  // namespace heddle::relay
