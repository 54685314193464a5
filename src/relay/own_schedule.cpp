#include "relay/own_schedule.h"

#include <utility>

#include "relay/printer.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::relay {
namespace {

/// Only a weight can be packed ahead of time. Other values pass between kernels row-major.
void require_row_major(const Graph& graph, const Node& node, const schedule::Schedule& s) {
  const std::vector<ValueId> values = concatenate(node.inputs, node.outputs);
  const std::vector<tir::Buffer> buffers = concatenate(node.definition->inputs, node.definition->outputs);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!graph.values[values[i]].constant && !s.layout_of(buffers[i].name()).empty()) {
      fail(
          "{}: its schedule changes the layout of {}, but \"{}\" is not a weight; copy it with cache_read or "
          "cache_write first",
          describe(node), buffers[i].name(), graph.values[values[i]].name);
    }
  }
}

}  // namespace

void set_own_schedule(Node& node, OwnSchedule::Rule rule) {
  node.own_schedule = std::make_shared<const OwnSchedule>(OwnSchedule{node.definition, std::move(rule)});
}

bool has_own_schedule(const Node& node) {
  return node.own_schedule && node.own_schedule->definition == node.definition;
}

schedule::Schedule run_own_rule(const Node& node, const Target& target) {
  schedule::Schedule s(*node.definition);
  try {
    node.own_schedule->rule(s, target);
  } catch (const Error& error) {
    fail("the schedule of {}: {}", describe(node), error.what());
  }
  return s;
}

void settle_own_schedules(Graph& graph, const Target& target, bool are_wanted) {
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) settle_own_schedules(region, target, are_wanted);
    std::shared_ptr<const OwnSchedule> settled;
    if (are_wanted && has_own_schedule(node)) {
      const schedule::Schedule s = run_own_rule(node, target);
      require_row_major(graph, node, s);
      if (!s.trace().empty())
        settled = std::make_shared<const OwnSchedule>(
            OwnSchedule{node.definition, node.own_schedule->rule, s.trace()});
    }
    node.own_schedule = std::move(settled);
  }
}

}  // namespace heddle::relay
