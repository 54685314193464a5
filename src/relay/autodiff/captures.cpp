#include <numeric>

#include "relay/autodiff/control_flow.h"
#include "relay/uses.h"

namespace heddle::relay {
namespace {

/// Copies of a constant share its name and its elements.
using Identity = std::pair<std::string, const void*>;
using Originals = std::map<Identity, ValueId>;

Identity identity_of(const Value& value) {
  return {value.name, value.constant ? value.constant->data() : nullptr};
}

void add_copied(const Node& node, const Originals& originals, Originals& copied) {
  for (const Graph& region : node.regions) {
    for (const Value& value : region.values) {
      if (const auto found = originals.find(identity_of(value)); value.constant && found != originals.end())
        copied.insert(*found);
    }
    for (const Node& inner : region.nodes) add_copied(inner, originals, copied);
  }
}

void read_originals(Graph& graph, const Originals& originals) {
  std::vector<ValueId> replacements(graph.values.size());
  std::iota(replacements.begin(), replacements.end(), 0);
  for (ValueId& id : replacements) {
    const auto found = originals.find(identity_of(graph.values[id]));
    if (graph.values[id].constant && found != originals.end()) id = found->second;
  }
  replace_uses(graph, replacements);
  for (Node& node : graph.nodes) {
    Originals copied;
    add_copied(node, originals, copied);
    if (copied.empty()) continue;
    for (const auto& [identity, original] : copied) node.inputs.push_back(original);
    for (Graph& region : node.regions) {
      Originals inputs;
      for (const auto& [identity, original] : copied)
        inputs[identity] = add_input_like(region, graph.values[original]);
      read_originals(region, inputs);
    }
  }
}

}  // namespace

void pass_into_regions(Graph& graph, const std::vector<ValueId>& values) {
  Originals originals;
  for (const ValueId id : values) {
    if (graph.values[id].constant) originals[identity_of(graph.values[id])] = id;
  }
  if (!originals.empty()) read_originals(graph, originals);
}

}  // namespace heddle::relay
