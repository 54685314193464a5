#include "relay/autodiff/control_flow.h"
#include "support/containers.h"

namespace heddle::relay {
namespace {

/// A region's inputs lack the condition.
Derivative derivative_in(const Graph& region, const tir::Differentiation& activity) {
  return {.of = map_to_vector(pick(region.outputs, activity.of), &Output::value),
          .wrt = map_to_vector(activity.wrt, [&](size_t position) { return region.inputs[position - 1]; })};
}

std::vector<ValueId> add_inputs_like(Graph& region, const Graph& graph, const std::vector<ValueId>& values) {
  return map_to_vector(values, [&](ValueId id) { return add_input_like(region, graph.values[id]); });
}

}  // namespace

Tensors append_branch_with_tangents(Stages& stages, Node node, const tir::Differentiation& activity,
                                    const Tensors& given) {
  Graph& graph = stages.graph();
  const std::vector<ValueId> inputs = stages.store(given);
  for (Graph& region : node.regions) {
    for (const ValueId tangent :
         add_tangents(region, derivative_in(region, activity), add_inputs_like(region, graph, inputs)))
      region.outputs.push_back({"tangent", tangent});
  }
  const std::vector<ValueId> outputs = map_to_vector(pick(node.outputs, activity.of), [&](ValueId output) {
    return add_value_like(graph, output, ".tangent");
  });
  node.inputs = concatenate(node.inputs, inputs);
  node.outputs = concatenate(node.outputs, outputs);
  graph.nodes.push_back(std::move(node));
  return stages.tensors(outputs);
}

Tensors append_reversed_branch(Stages& stages, Node node, const tir::Differentiation& activity,
                               const Tensors& given) {
  Graph& graph = stages.graph();
  const std::vector<ValueId> inputs = stages.store(given);
  for (Graph& region : node.regions) {
    const std::vector<ValueId> gradients =
        add_gradients(region, derivative_in(region, activity), add_inputs_like(region, graph, inputs));
    region.outputs = map_to_vector(gradients, [](ValueId gradient) { return Output{"grad", gradient}; });
  }
  node.outputs = map_to_vector(pick(node.inputs, activity.wrt),
                               [&](ValueId input) { return add_value_like(graph, input, ".grad"); });
  node.inputs = concatenate(node.inputs, inputs);
  return stages.tensors(graph.nodes.emplace_back(std::move(node)).outputs);
}

}  // namespace heddle::relay
