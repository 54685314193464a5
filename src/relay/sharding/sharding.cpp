#include "relay/sharding/sharding.h"

#include <utility>

#include "relay/printer.h"
#include "relay/sharding/annotations.h"
#include "relay/sharding/node_partitioner.h"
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
  for (const Node& node : graph.nodes) {
    if (is_computed(node) || is_constant(node, propagation)) continue;
    for (const ValueId output : node.outputs)
      remarks[output] =
          fmt::format(" (replicated while it is computed: {} has no sharding rule)", describe(node));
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
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (is_constant(nodes[i], propagation_)) {
        graph_.nodes.push_back(nodes[i]);  // It is folded whole, and only then are weights cut.
      } else if (propagation_.nodes[i].slots.empty() || is_all_whole(nodes[i])) {
        replicate(nodes[i]);
      } else {
        partition_node(graph_, nodes[i], propagation_.nodes[i], propagation_, holdings_);
      }
    }
    for (Output& output : graph_.outputs) {
      const bool is_state = std::ranges::count(graph_.states, output.name, &State::output) != 0;
      output.value = holdings_.assemble(
          output.value,
          {{{"output", output.name}}, is_state ? "to keep it as state" : "to return it", !is_state});
    }
  }

 private:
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
};

}  // namespace

std::map<std::string, std::string> propagate_shardings(const Graph& graph, const ShardingOptions& options) {
  const Propagation propagation = propagate(graph, options);
  std::map<std::string, std::string> shardings;
  for (const auto& [name, value] : named_values(graph))
    shardings.try_emplace(name, to_text(propagation.mesh, propagation.dims_of(value)));
  return shardings;
}

void partition(Graph& graph, const ShardingOptions& options) {
  if (options.mesh.empty() && options.shardings.empty() && options.groups.empty()) return;
  const Propagation propagation = propagate(graph, options);
  const int ranks = propagation.mesh.ranks();
  graph.partition = {ranks, tir::make_dim("mesh_rank", {0, ranks - 1}), propagation.mesh.to_text(),
                     describe_shardings(graph, propagation)};
  Partitioner(graph, propagation).run();
}

}  // namespace heddle::relay
