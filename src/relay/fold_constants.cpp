#include <utility>

#include "relay/passes.h"
#include "relay/printer.h"
#include "relay/uses.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::relay {
namespace {

/// A result beyond both limits costs more to store and read than to compute again. The growth allows for
/// widening bytes to doubles.
constexpr double always_folded_bytes = 1 << 20;
constexpr double most_growth = 8;

double bytes_of(const std::vector<tir::Buffer>& buffers) {
  double total = 0;
  for (const tir::Buffer& buffer : buffers) {
    auto bytes = static_cast<double>(size_of(buffer.dtype()));
    for (const tir::Expr& extent : buffer.shape()) bytes *= static_cast<double>(extent.int_value());
    total += bytes;
  }
  return total;
}

double constant_bytes(const Graph& graph) {
  double total = 0;
  for (const Value& value : graph.values)
    total += value.constant ? static_cast<double>(value.constant->bytes()) : 0;
  return total;
}

/// The node's inputs, if it is to be folded. Growth is also measured against all the constants that the graph
/// began with, or it would compound along a chain.
std::optional<std::vector<Array>> foldable_inputs(const Graph& graph, const Node& node,
                                                  double initial_bytes) {
  if (!node.as<Kernel>()) return std::nullopt;
  const tir::Func& func = *node.definition;
  std::vector<Array> inputs;
  for (const ValueId input : node.inputs) {
    const std::optional<Array>& constant = graph.values[input].constant;
    if (!constant) return std::nullopt;
    inputs.push_back(*constant);
  }
  if (!func.dims.empty()) return std::nullopt;
  if (bytes_of(func.outputs) >
      std::max(always_folded_bytes, most_growth * std::min(bytes_of(func.inputs), initial_bytes)))
    return std::nullopt;
  return inputs;
}

std::vector<Array> evaluate_node(const Node& node, const std::vector<Array>& inputs,
                                 const Evaluator& evaluate) {
  try {
    return evaluate(*node.definition, inputs);
  } catch (const Error& error) {
    fail("{}: {}", describe(node), error.what());
  }
}

}  // namespace

void fold_constants(Graph& graph, const Evaluator& evaluate) {
  std::vector<int> uses = count_uses(graph);
  const double initial_bytes = constant_bytes(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto inputs = foldable_inputs(graph, node, initial_bytes);
    if (!inputs) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const std::vector<Array> results = evaluate_node(node, *inputs, evaluate);
    for (size_t i = 0; i < results.size(); ++i) {
      if (uses[node.outputs[i]] > 0) graph.values[node.outputs[i]].constant = results[i];
    }
    for (const ValueId input : node.inputs) {
      if (--uses[input] == 0) graph.values[input].constant.reset();
    }
  }
}

}  // namespace heddle::relay
