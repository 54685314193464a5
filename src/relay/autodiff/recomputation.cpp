#include "relay/autodiff/recomputation.h"

#include <cmath>
#include <unordered_map>

#include "relay/autodiff/activity.h"
#include "tir/extents.h"

namespace heddle::relay {
namespace {

double bytes_of(const Value& value) {
  auto bytes = static_cast<double>(size_of(value.dtype));
  for (const tir::Expr& extent : value.shape) bytes *= static_cast<double>(tir::typical_value(extent));
  return bytes;
}

/// By forward node, its run. The later nodes read about as many bytes from each.
std::vector<int> cut_into_runs(const Graph& graph, const std::vector<Node>& later) {
  std::vector<bool> is_saved(graph.values.size());
  for (const Node& node : later) {
    for (const ValueId input : node.inputs) is_saved[input] = true;
  }
  std::vector<double> saved_before;
  double total = 0;
  double largest = 1;
  for (const Node& node : graph.nodes) {
    saved_before.push_back(total);
    for (const ValueId output : node.outputs) {
      if (!is_saved[output]) continue;
      total += bytes_of(graph.values[output]);
      largest = std::max(largest, bytes_of(graph.values[output]));
    }
  }
  // This balances the checkpoints, if each is as large as any value, against the one run that is held at a
  // time.
  const double run_bytes = std::max(std::sqrt(total * largest), 1.0);
  std::vector<int> runs;
  runs.reserve(saved_before.size());
  for (const double before : saved_before) runs.push_back(static_cast<int>((total - before) / run_bytes));
  return runs;
}

class Recomputation {
 public:
  Recomputation(Graph& graph, const std::vector<int>& runs) : graph_(graph) {
    for (size_t i = 0; i < runs.size(); ++i) {
      const Node& node = graph.nodes[i];
      for (const ValueId input : node.inputs) {
        if (producers_.contains(input) && runs[producers_.at(input)] != runs[i]) producers_.erase(input);
      }
      // Run 0 is the last. The reverse sweep starts there, so dropping its values would free nothing.
      if (runs[i] == 0 || !node.as<Kernel>()) continue;
      for (const ValueId output : node.outputs) producers_[output] = i;
    }
    for (const Output& output : graph.outputs) producers_.erase(output.value);
  }

  void append(Node node) {
    for (ValueId& input : node.inputs) input = available(input);
    graph_.nodes.push_back(std::move(node));
  }

 private:
  /// The value itself if it is kept, and else a copy.
  ValueId available(ValueId value) {
    if (!producers_.contains(value)) return value;
    if (!copies_.contains(value)) {
      Node node = graph_.nodes[producers_.at(value)];
      // Under another name, it is not taken for a common subexpression.
      tir::Func func = *node.definition;
      func.name = node.op += "_again";
      node.definition = std::make_shared<const tir::Func>(std::move(func));
      for (ValueId& output : node.outputs)
        output = copies_[output] = add_value_like(graph_, output, ".again");
      append(std::move(node));
    }
    return copies_.at(value);
  }

  Graph& graph_;
  std::unordered_map<ValueId, size_t> producers_;  ///< Of the values that are not kept.
  std::unordered_map<ValueId, ValueId> copies_;
};

}  // namespace

void recompute_between_checkpoints(Graph& graph, size_t forward_nodes) {
  std::vector<Node> later(graph.nodes.begin() + static_cast<ptrdiff_t>(forward_nodes), graph.nodes.end());
  graph.nodes.resize(forward_nodes);
  Recomputation recomputation(graph, cut_into_runs(graph, later));
  for (Node& node : later) recomputation.append(std::move(node));
}

}  // namespace heddle::relay
