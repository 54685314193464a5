#include "relay/log_sums.h"

#include "relay/builder.h"
#include "relay/uses.h"
#include "topi/elementwise.h"
#include "topi/normalization.h"

namespace heddle::relay {
namespace {

/// The axes that a reduction from `operand` to `result` has kept with extent 1.
topi::Ints reduced_axes(const tir::Shape& operand, const tir::Shape& result) {
  topi::Ints axes;
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    if (result[axis] != operand[axis]) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

void stabilize_log_sums(Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<const Node*> producers(graph.values.size());
  // The node that gives input `i` of `reader`, if it is of that kind.
  const auto source = [&](const Node* reader, size_t i, std::string_view op) -> const Node* {
    const Node* node = reader != nullptr && i < reader->inputs.size() ? producers[reader->inputs[i]] : nullptr;
    return node != nullptr && node->op == op ? node : nullptr;
  };
  for (Node& node : graph.nodes) {
    if (!is_computed(node) || node.outputs.size() != 1) continue;
    producers[node.outputs[0]] = &node;
    const Node* sum = node.op == "log" ? source(&node, 0, "reduce_sum") : nullptr;
    const Node* difference = source(source(sum, 0, "exp"), 0, "sub");
    const Node* peak = source(difference, 1, "reduce_max");
    if (peak == nullptr || peak->inputs != std::vector{difference->inputs[0]}) continue;
    const Value& gaps = graph.values[difference->outputs[0]];
    const tir::Shape& shape = graph.values[node.outputs[0]].shape;
    if (shape.size() != gaps.shape.size() || shape != graph.values[peak->outputs[0]].shape ||
        uses[sum->inputs[0]] != 1 || uses[sum->outputs[0]] != 1) {
      continue;
    }
    node.op = "log_sum_exp";
    node.inputs = difference->outputs;
    node.origins.insert(node.origins.begin(), sum->origins.begin(), sum->origins.end());
    define_node(graph, node, [&](const Tensors& in) {
      const tir::Tensor total = topi::log_sum_exp_of_gaps(topi::widen(in[0]), reduced_axes(gaps.shape, shape));
      return Tensors{topi::cast(gaps.dtype, total)};
    });
  }
}

}  // namespace heddle::relay
