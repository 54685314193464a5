#include "importer/kinds.h"

#include <array>

#include "support/containers.h"

namespace heddle::importer {
namespace {

using Names = std::unordered_set<std::string>;

constexpr auto never_give_tensors =
    std::to_array<std::string_view>({"SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert",
                                     "SequenceMap", "SplitToSequence"});

bool gives_non_tensor(const FileNode& node, size_t output, const Names& found) {
  const auto passes = [&](size_t input) {
    return input < node.inputs.size() && found.contains(node.inputs[input]);
  };
  if (node.op == "Loop") return passes(output + 2);
  if (node.op == "Optional" && (node.inputs.empty() || node.inputs[0].empty())) return true;
  if (node.op == "Identity" || node.op == "Optional" || node.op == "OptionalGetElement") return passes(0);
  if (node.op != "If") return contains(never_give_tensors, node.op);
  return std::ranges::any_of(subgraphs_of(node), [&](const FileGraph* arm) {
    return output < arm->outputs.size() && found.contains(arm->outputs[output].name);
  });
}

void add_non_tensors(const FileGraph& graph, Names& found) {
  for (const FileNode& node : graph.nodes) {
    for (const FileGraph* subgraph : subgraphs_of(node)) add_non_tensors(*subgraph, found);
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (!node.outputs[k].empty() && gives_non_tensor(node, k, found)) found.insert(node.outputs[k]);
    }
  }
}

}  // namespace

Names find_non_tensors(const FileGraph& graph) {
  Names found;
  add_non_tensors(graph, found);
  return found;
}

}  // namespace heddle::importer
