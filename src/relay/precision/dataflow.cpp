#include "relay/precision/dataflow.h"

#include "relay/own_schedule.h"
#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::relay::precision {
namespace {

using TensorIds = std::vector<TensorId>;

void add_computed(Dataflow& flow, Graph& graph, Node& node, const TensorIds& inputs,
                  const TensorIds& outputs) {
  const tir::Func& definition = *node.definition;
  auto& tensors = flow.nodes.emplace_back(Dataflow::ComputedNode{&graph, &node}).tensors;
  for (size_t i = 0; i < inputs.size(); ++i) tensors[definition.inputs[i]] = inputs[i];
  for (size_t i = 0; i < outputs.size(); ++i) tensors[definition.outputs[i]] = outputs[i];
  for (const tir::Buffer& temporary : definition.temporaries) {
    tensors[temporary] = flow.values.size();
    flow.values.push_back(nullptr);
  }
  const auto tensor_of = [&](const tir::Buffer& buffer) { return tensors.at(buffer); };
  for (const tir::Block* block : blocks_in(definition.body)) {
    flow.stages.push_back({map_to_vector(read_buffers(*block), tensor_of),
                           map_to_vector(written_buffers(*block), tensor_of), block, flow.nodes.size() - 1});
  }
}

/// `arguments` are what a region's inputs stand for. Returns the outputs.
TensorIds add_graph(Dataflow& flow, Graph& graph, std::span<const TensorId> arguments) {
  const TensorId first = flow.values.size();
  for (Value& value : graph.values) flow.values.push_back(&value);
  const auto tensor_of = [&](ValueId value) { return first + value; };
  for (size_t i = 0; i < arguments.size(); ++i)
    flow.stages.push_back({{arguments[i]}, {tensor_of(graph.inputs[i])}});

  for (Node& node : graph.nodes) {
    const TensorIds inputs = map_to_vector(node.inputs, tensor_of);
    const TensorIds outputs = map_to_vector(node.outputs, tensor_of);
    // A user's own schedule was written for the types that the definition has.
    if (is_open(node)) {
      add_computed(flow, graph, node, inputs, outputs);
    } else if (node.regions.empty()) {
      flow.stages.push_back({inputs, outputs});
    }
    for (Graph& region : node.regions) {
      const TensorIds results = add_graph(flow, region, std::span(inputs).last(region.inputs.size()));
      for (size_t i = 0; i < results.size(); ++i) flow.stages.push_back({{results[i]}, {outputs[i]}});
    }
  }
  return map_to_vector(graph.outputs, [&](const Output& output) { return tensor_of(output.value); });
}

}  // namespace

Dataflow::Dataflow(Graph& graph) {
  TensorIds outputs = add_graph(*this, graph, {});
  stages.push_back({.reads = std::move(outputs)});
}

}  // namespace heddle::relay::precision
