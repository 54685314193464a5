#include "relay/sharding/sharding.h"

#include <utility>

#include "relay/printer.h"
#include "relay/sharding/annotations.h"
#include "relay/sharding/node_partitioner.h"
#include "relay/sharding/procedures.h"
#include "relay/state.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::relay {

using namespace sharding;

namespace {

bool is_constant(const Node& node, const Propagation& propagation) {
  const auto is_data = [&](ValueId input) { return propagation.sources[input] == Source::data; };
  return node.as<Kernel>() != nullptr && std::ranges::none_of(node.inputs, is_data);
}

std::vector<std::pair<std::string, std::string>> describe_shardings(const Graph& graph,
                                                                    const Propagation& propagation) {
  std::vector<std::string> remarks(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (propagation.nodes[i].has_rule() || is_constant(node, propagation)) continue;
    for (const ValueId output : node.outputs)
      remarks[output] =
          fmt::format(" (computed replicated: no sharding rule for the {} of {})", node.op, describe(node));
  }
  return map_to_vector(named_values(graph), [&](const Output& named) {
    const Axes& unreduced = propagation.shardings[named.value].unreduced;
    return std::pair(named.name, to_text(propagation.mesh, propagation.dims_of(named.value), unreduced) +
                                     remarks[named.value]);
  });
}

class Partitioner {
 public:
  Partitioner(Graph& graph, const Propagation& propagation)
      : graph_(graph), propagation_(propagation), holdings_(graph, propagation) {}

  void run() {
    const std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (const ValueId input : graph_.inputs) {
      if (std::ranges::count(graph_.states, graph_.values[input].name, &State::input) == 0) continue;
      holdings_.add_whole(input, input);
      moves_of_state_[input] = nullptr;
    }
    for (size_t i = 0; i < nodes.size(); ++i) add(nodes[i], propagation_.nodes[i]);
    for (Output& output : graph_.outputs) {
      const std::vector<Origin> origins{{"output", output.name}};
      output.value = std::ranges::count(graph_.states, output.name, &State::output) != 0
                         ? whole_state(output.value, {origins, "to keep it as state"})
                         : holdings_.assemble(output.value, {origins, "to return it", true});
    }
  }

 private:
  void add(const Node& node, const NodeSlots& slots) {
    if (is_constant(node, propagation_)) {
      graph_.nodes.push_back(node);  // It is folded whole, and only then are weights cut.
    } else if (!slots.has_rule() || is_all_whole(node)) {
      replicate(node);
    } else if (slots.row_axes > 0) {
      partition_rows(graph_, node, slots.row_axes, holdings_);
    } else {
      partition_node(graph_, node, slots, propagation_, holdings_);
    }
    const auto is_state = [&](ValueId input) { return moves_of_state_.contains(input); };
    if (std::ranges::any_of(node.inputs, is_state) && only_moves_data(node))
      moves_of_state_[node.outputs[0]] = &node;
  }

  /// Each rank keeps all of the state. Where that only grows, it repeats the append and gathers what is new.
  ValueId whole_state(ValueId value, const Purpose& purpose) {
    const auto move = moves_of_state_.find(value);
    if (move == moves_of_state_.end() || move->second == nullptr || holdings_.has_whole(value))
      return holdings_.fetch_whole(value, purpose);
    Node again = *move->second;
    for (ValueId& input : again.inputs) input = whole_state(input, purpose);
    const ValueId result = add_node(graph_, std::move(again))[0];
    graph_.values[result].name = graph_.values[value].name;
    holdings_.add_whole(value, result);
    return result;
  }

  bool is_all_whole(const Node& node) const {
    return std::ranges::all_of(concatenate(node.inputs, node.outputs),
                               [&](ValueId value) { return holdings_.home_of(value).is_whole(); });
  }

  void replicate(Node node) {
    for (ValueId& input : node.inputs) input = holdings_.fetch_whole(input, purpose_of(node));
    graph_.nodes.push_back(node);
    for (const ValueId output : node.outputs) {
      const tir::Shape shape = graph_.values[output].shape;
      holdings_.add(output, shape, whole(shape.size()), output);
    }
  }

  Graph& graph_;
  const Propagation& propagation_;
  Holdings holdings_;
  /// The state inputs, and each value that only rearranges or extends one, with the node that does so.
  std::unordered_map<ValueId, const Node*> moves_of_state_;
};

}  // namespace

bool asks_for_sharding(const ShardingOptions& options) {
  return !options.mesh.empty() || !options.shardings.empty() || !options.groups.empty();
}

std::map<std::string, std::string> propagate_shardings(const Graph& graph, const ShardingOptions& options) {
  const Propagation propagation = propagate(graph, options);
  std::map<std::string, std::string> shardings;
  for (const auto& [name, value] : named_values(graph))
    shardings.try_emplace(name, to_text(propagation.mesh, propagation.dims_of(value)));
  return shardings;
}

void partition(Graph& graph, const ShardingOptions& options) {
  if (!asks_for_sharding(options)) return;
  const Propagation propagation = propagate(graph, options);
  const int ranks = propagation.mesh.ranks();
  graph.partition = {ranks, tir::make_dim("mesh_rank", {0, ranks - 1}), propagation.mesh.to_text(),
                     describe_shardings(graph, propagation)};
  Partitioner(graph, propagation).run();
}

}  // namespace heddle::relay
