#include "relay/log_sums.h"

#include "relay/builder.h"
#include "relay/uses.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/rewrite.h"
#include "topi/elementwise.h"
#include "topi/normalization.h"
#include "topi/reduction.h"

namespace heddle::relay {
namespace {

using tir::Expr;
using tir::Tensor;

/// The axes that a reduction from `operand` to `result` has kept with extent 1.
topi::Ints reduced_axes(const tir::Shape& operand, const tir::Shape& result) {
  topi::Ints axes;
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    if (result[axis] != operand[axis]) axes.push_back(axis);
  }
  return axes;
}

std::vector<tir::Var> variables_of(const tir::Definition& definition) {
  return tir::vars_of(concatenate(definition.spatial, definition.reduced));
}

bool merge_alike(const std::optional<tir::Combiner>& a, const std::optional<tir::Combiner>& b) {
  if (!a || !b) return !a && !b;
  return a->identity == b->identity && (*a)(b->left, b->right) == b->merged;
}

/// Whether the two have the same stages over the same placeholders, whatever their names.
bool are_defined_alike(const Tensor& a, const Tensor& b) {
  if (!a->definition || !b->definition) return a == b;
  const tir::Definition& left = *a->definition;
  const tir::Definition& right = *b->definition;
  const std::vector<Expr> left_loads = loads_in(left.values[a->result]);
  const std::vector<Expr> right_loads = loads_in(right.values[b->result]);
  if (a.dtype() != b.dtype() || a.shape() != b.shape() || left_loads.size() != right_loads.size() ||
      extents_of(left.reduced) != extents_of(right.reduced) || !merge_alike(left.combiner, right.combiner)) {
    return false;
  }
  tir::BufferMap counterparts;
  for (size_t i = 0; i < left_loads.size(); ++i) {
    if (!are_defined_alike(left_loads[i]->buffer, right_loads[i]->buffer)) return false;
    counterparts[left_loads[i]->buffer] = right_loads[i]->buffer;
  }
  return substitute(replace_buffers(left.values[a->result], counterparts),
                    tir::pair_up(variables_of(left), variables_of(right))) == right.values[b->result];
}

/// Nodes that are wired as `log(sum(exp(difference(x, peak(x)))))`, whatever they compute.
struct Chain {
  const Node* log;
  const Node* sum;
  const Node* exp;
  const Node* difference;
  const Node* peak;

  bool is_log_sum(const Tensor& x, const topi::Ints& axes) const {
    const auto apply = [](const Node* node, const Tensors& in) { return call(*node->definition, in)[0]; };
    const Tensor actual = apply(log, {apply(sum, {apply(exp, {apply(difference, {x, apply(peak, {x})})})})});
    const Tensor gaps = topi::map_op(tir::Op::sub, {x, topi::max(x, axes, topi::Dims::keep)});
    const Tensor expected = topi::log(topi::sum(topi::exp(gaps), axes, topi::Dims::keep));
    // Through a function, as the nodes' definitions came, so that indices are simplified alike.
    return are_defined_alike(actual, call(tir::make_func("log_sum", {x}, {expected}), {x})[0]);
  }
};

}  // namespace

void stabilize_log_sums(Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<const Node*> producers(graph.values.size());
  // The node that gives the last input of `reader`, if that has so many.
  const auto source = [&](const Node* reader, size_t inputs) -> const Node* {
    return reader != nullptr && reader->inputs.size() == inputs ? producers[reader->inputs.back()] : nullptr;
  };
  for (Node& node : graph.nodes) {
    if (!is_computed(node) || node.outputs.size() != 1) continue;
    producers[node.outputs[0]] = &node;
    const Node* sum = source(&node, 1);
    const Node* exp = source(sum, 1);
    const Node* difference = source(exp, 1);
    const Node* peak = source(difference, 2);
    if (peak == nullptr || peak->inputs != std::vector{difference->inputs[0]}) continue;
    const Value& x = graph.values[peak->inputs[0]];
    const Value& gaps = graph.values[difference->outputs[0]];
    const tir::Shape& shape = graph.values[node.outputs[0]].shape;
    if (!is_float(x.dtype) || shape.size() != x.shape.size() || uses[sum->inputs[0]] != 1 ||
        uses[sum->outputs[0]] != 1)
      continue;
    const topi::Ints axes = reduced_axes(x.shape, shape);
    if (axes.empty() || !Chain{&node, sum, exp, difference, peak}.is_log_sum(placeholder_for(x), axes))
      continue;
    node.op = "log_sum_exp";
    node.inputs = difference->outputs;
    node.origins.insert(node.origins.begin(), sum->origins.begin(), sum->origins.end());
    define_node(graph, node, [&](const Tensors& in) {
      const tir::Tensor total = topi::log_sum_exp_of_gaps(topi::widen(in[0]), axes);
      return Tensors{topi::cast(gaps.dtype, total)};
    });
  }
}

}  // namespace heddle::relay
