#include "relay/autodiff/activity.h"

#include "relay/printer.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::relay {
namespace {

bool quantizes(const Node& node) {
  return std::ranges::any_of(node.origins, [](const Origin& origin) {
    return origin.op == "QuantizeLinear" || origin.op == "DynamicQuantizeLinear" || origin.op == "BitCast";
  });
}

/// Throws if a node that `ends_derivatives` reads a varying value, and a result depends on it in any way.
void refuse_paths_through(const Graph& graph, const Derivative& derivative,
                          const std::function<bool(const Node&)>& ends_derivatives) {
  const std::vector<bool> varies = find_varying_values(graph, derivative.wrt);
  std::vector<const Node*> lost_at(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Node* loss = nullptr;
    for (const ValueId input : node.inputs) {
      if (lost_at[input] != nullptr) loss = lost_at[input];
      if (loss == nullptr && varies[input] && ends_derivatives(node)) loss = &node;
    }
    for (const ValueId output : node.outputs) lost_at[output] = loss;
  }
  for (const ValueId value : derivative.of) {
    if (lost_at[value] != nullptr)
      fail("cannot differentiate {}: it has no derivative", describe(*lost_at[value]));
  }
}

}  // namespace

std::vector<bool> find_varying_values(const Graph& graph, const std::vector<ValueId>& sources) {
  std::vector<bool> varies(graph.values.size());
  const auto vary = [&](ValueId value) { varies[value] = is_float(graph.values[value].dtype); };
  std::ranges::for_each(sources, vary);
  for (const Node& node : graph.nodes) {
    if (std::ranges::any_of(node.inputs, [&](ValueId input) { return varies[input]; }))
      std::ranges::for_each(node.outputs, vary);
  }
  return varies;
}

std::vector<bool> find_useful_values(const Graph& graph, const std::vector<ValueId>& results) {
  std::vector<bool> is_useful(graph.values.size());
  const auto use = [&](ValueId value) { is_useful[value] = is_float(graph.values[value].dtype); };
  std::ranges::for_each(results, use);
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (std::ranges::any_of(node.outputs, [&](ValueId output) { return is_useful[output]; }))
      std::ranges::for_each(node.inputs, use);
  }
  return is_useful;
}

tir::Differentiation activity_of(const Node& node, const std::function<bool(ValueId)>& varies,
                                 const std::vector<bool>& is_useful) {
  tir::Differentiation activity;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (varies(node.inputs[i])) activity.wrt.push_back(i);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (is_useful[node.outputs[i]]) activity.of.push_back(i);
  }
  return activity;
}

void refuse_quantization(const Graph& graph, const Derivative& derivative) {
  refuse_paths_through(graph, derivative, quantizes);
}

void refuse_integer_paths(const Graph& graph, const Derivative& derivative) {
  const std::vector<bool> varies = find_varying_values(graph, derivative.wrt);
  if (std::ranges::any_of(derivative.of, [&](ValueId value) { return varies[value]; })) return;
  refuse_paths_through(graph, derivative, [&](const Node& node) {
    return std::ranges::any_of(node.outputs,
                               [&](ValueId output) { return is_int(graph.values[output].dtype); });
  });
}

tir::Func procedure_of(const Node& node) {
  if (!node.definition) fail("it has no derivative");
  tir::Func func = *node.definition;
  if (node.as<Update>()) func.inputs.back() = func.outputs[0];
  return func;
}

void differentiating(const Node& node, const std::function<void()>& differentiate) {
  try {
    differentiate();
  } catch (const Error& error) {
    fail("cannot differentiate {}: {}", describe(node), error.what());
  }
}

ValueId add_input_like(Graph& region, const Value& value) {
  return add_input(region, value.name, value.dtype, value.shape);
}

ValueId add_value_like(Graph& graph, ValueId value, std::string_view suffix) {
  const Value& like = graph.values[value];
  return graph.add_value({like.name + std::string(suffix), like.dtype, like.shape});
}

}  // namespace heddle::relay
