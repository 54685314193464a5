#include "relay/layouts.h"

#include <unordered_set>

#include "relay/own_schedule.h"
#include "support/error.h"
#include "support/progress.h"
#include "tir/printer.h"

namespace heddle::relay {
namespace {

constexpr size_t max_name_length = 40;

/// Only a compute definition can be scheduled for another layout, and only by the default rules.
std::unordered_set<ValueId> row_major_values(const Graph& graph) {
  std::unordered_set<ValueId> values;
  for (const Output& output : graph.outputs) values.insert(output.value);
  for (const Node& node : graph.nodes) {
    if (!is_open(node)) values.insert(node.inputs.begin(), node.inputs.end());
  }
  return values;
}

topi::Freedoms freedoms_of(const Graph& graph, const Node& node,
                           const std::unordered_set<ValueId>& row_major) {
  topi::Freedoms freedoms;
  if (!is_computed(node)) return freedoms;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (graph.values[node.inputs[i]].constant)
      freedoms.constant_inputs.push_back(node.definition->inputs[i].name());
  }
  for (size_t i = 0; i < node.outputs.size() && !has_own_schedule(node); ++i) {
    if (!row_major.contains(node.outputs[i]))
      freedoms.internal_outputs.push_back(node.definition->outputs[i].name());
  }
  return freedoms;
}

class Scheduler {
 public:
  explicit Scheduler(const ScheduleRule& rule) : rule_(rule) {}

  void add(const Graph& graph) {
    const std::unordered_set<ValueId> row_major = row_major_values(graph);
    std::vector<tir::Layout> layouts(graph.values.size());
    for (const Node& node : graph.nodes) {
      for (const Graph& region : node.regions) add(region);
      if (!node.definition) continue;
      const size_t kernel = kernels_.of_node[&node] =
          kernel_for(node, freedoms_of(graph, node, row_major), layouts);
      for (size_t i = 0; i < node.outputs.size(); ++i)
        layouts[node.outputs[i]] = kernels_.distinct[kernel].layout_of(node.definition->outputs[i].name());
    }
  }

  Kernels take() { return std::move(kernels_); }

 private:
  size_t kernel_for(const Node& node, const topi::Freedoms& freedoms,
                    const std::vector<tir::Layout>& layouts) {
    tir::Func func = *node.definition;
    func.name = "kernel";
    std::string text = tir::to_text(func);
    for (const ValueId input : node.inputs) text += tir::to_text(layouts[input]) + "\n";
    text += fmt::format("constant {}\ninternal {}", join(freedoms.constant_inputs),
                        join(freedoms.internal_outputs));

    if (has_own_schedule(node)) text += "\n" + to_text(node.own_schedule->trace);

    const auto [entry, is_new] = kernel_by_text_.try_emplace(text, kernels_.distinct.size());
    if (is_new) {
      // The number also keeps the symbol apart from those of libm.
      func.name = fmt::format("{}_{}", NameSupply().fresh(node.op.substr(0, max_name_length)), entry->second);
      schedule::Schedule& s = kernels_.distinct.emplace_back(func);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        for (const tir::IndexMap& map : layouts[node.inputs[i]])
          s.transform_layout(func.inputs[i].name(), map);
      }
      report_progress(fmt::format("scheduling kernel {}", kernels_.distinct.size()));
      rule_(s, freedoms, node);
    }
    return entry->second;
  }

  const ScheduleRule& rule_;
  std::unordered_map<std::string, size_t> kernel_by_text_;
  Kernels kernels_;
};

}  // namespace

Kernels schedule_with_layouts(const Graph& graph, const ScheduleRule& rule) {
  Scheduler scheduler(rule);
  scheduler.add(graph);
  return scheduler.take();
}

}  // namespace heddle::relay
