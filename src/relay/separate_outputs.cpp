#include "relay/builder.h"
#include "relay/passes.h"

namespace heddle::relay {

void separate_outputs(Graph& graph) {
  std::unordered_set<ValueId> unclaimed;
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) separate_outputs(region);
    unclaimed.insert(node.outputs.begin(), node.outputs.end());
  }
  for (Output& output : graph.outputs) {
    if (unclaimed.erase(output.value) != 0) continue;
    // A function whose result is its input copies it.
    output.value =
        add_node(graph, {.op = "copy", .inputs = {output.value}, .origins = {{"output", output.name}}},
                 std::identity())[0];
  }
}

}  // namespace heddle::relay
