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

}  // namespace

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

void refuse_integer_paths(const Graph& graph, const Derivative& derivative) {
  std::vector<bool> varies(graph.values.size());
  std::vector<const Node*> lost_at(graph.values.size());  // Where a derivative ended on its way to the value.
  for (const ValueId value : derivative.wrt) varies[value] = true;
  for (const Node& node : graph.nodes) {
    bool reads_varying = false;
    const Node* loss = nullptr;
    for (const ValueId input : node.inputs) {
      reads_varying |= varies[input];
      if (lost_at[input] != nullptr && (loss == nullptr || !quantizes(*loss))) loss = lost_at[input];
    }
    for (const ValueId output : node.outputs) {
      const DType dtype = graph.values[output].dtype;
      varies[output] = reads_varying && is_float(dtype);
      const bool is_lost = reads_varying && (is_int(dtype) || quantizes(node));
      lost_at[output] = is_lost && (loss == nullptr || !quantizes(*loss)) ? &node : loss;
    }
  }
  const bool has_float_path =
      std::ranges::any_of(derivative.of, [&](ValueId value) { return varies[value]; });
  for (const ValueId value : derivative.of) {
    const Node* loss = lost_at[value];
    if (loss != nullptr && (!has_float_path || quantizes(*loss)))
      fail("cannot differentiate \"{}\": {} has no derivative", graph.values[value].name, describe(*loss));
  }
}

tir::Func procedure_of(const Node& node) {
  if (node.as<Loop>()) fail("it has no derivative unless its number of trips is fixed at compile time");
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

Derivative derivative_in(const Graph& region, const tir::Differentiation& activity) {
  return {.of = map_to_vector(pick(region.outputs, activity.of), &Output::value),
          .wrt = map_to_vector(activity.wrt, [&](size_t position) { return region.inputs[position - 1]; })};
}

std::vector<ValueId> add_inputs_like(Graph& region, const Graph& graph, const std::vector<ValueId>& values) {
  return map_to_vector(values, [&](ValueId id) {
    const Value& value = graph.values[id];
    return add_input(region, value.name, value.dtype, value.shape);
  });
}

ValueId add_value_like(Graph& graph, ValueId value, std::string_view suffix) {
  const Value& like = graph.values[value];
  return graph.add_value({like.name + std::string(suffix), like.dtype, like.shape});
}

}  // namespace heddle::relay
