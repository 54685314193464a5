#include "driver/scope.h"

#include "support/containers.h"

namespace heddle::driver {

using relay::ValueId;
using runtime::Location;

Scope::Scope(const relay::Graph& graph, const Calls& calls, const Locations& inputs, const Locations& outputs)
    : graph(graph), last_reader_(graph.values.size(), -1) {
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const ValueId input : graph.nodes[node].inputs) last_reader_[input] = node;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    last_reader_[graph.outputs[i].value] = INT32_MAX;
    destinations_[graph.outputs[i].value] = outputs[i];
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    put(graph.inputs[i], inputs[i]);
    if (!contains(outputs, inputs[i])) borrowed_.insert(graph.inputs[i]);
  }
  pass_destinations_back(calls);
}

/// A value that is overwritten in place starts out where the last result of that chain belongs.
void Scope::pass_destinations_back(const Calls& calls) {
  for (int at = static_cast<int>(graph.nodes.size()); at-- > 0;) {
    const relay::Node& node = graph.nodes[at];
    const auto pass = [&](ValueId result, ValueId input) {
      if (destinations_.contains(result) && may_overwrite(input, at))
        destinations_.emplace(input, destinations_.at(result));
    };
    if (const auto overwritten = node.definition ? calls.of_node.at(&node).overwritten : std::nullopt)
      pass(node.outputs[0], node.inputs[*overwritten]);
    for (size_t i = 0; node.as<relay::Loop>() && i < node.outputs.size(); ++i)
      pass(node.outputs[i], node.inputs[i]);
  }
}

void Scope::put(ValueId value, Location location) {
  locations_[value] = location;
  int& busy_until = busy_until_.try_emplace(location, -1).first->second;
  busy_until = std::max(busy_until, last_reader_[value]);
}

std::optional<Location> Scope::free_destination(ValueId value, int node) const {
  const auto destination = destinations_.find(value);
  if (destination == destinations_.end()) return std::nullopt;
  const auto busy = busy_until_.find(destination->second);
  return busy == busy_until_.end() || busy->second < node ? std::optional(destination->second) : std::nullopt;
}

bool Scope::may_overwrite(ValueId value, int node) const {
  return !graph.values[value].constant && !borrowed_.contains(value) && last_reader_[value] == node &&
         std::ranges::count(graph.nodes[node].inputs, value) == 1;
}

}  // namespace heddle::driver
