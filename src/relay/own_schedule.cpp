#include "relay/own_schedule.h"

#include <utility>

#include "relay/printer.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::relay {
namespace {

/// Only a weight can be packed ahead of time. Other values pass between kernels row-major.
void require_row_major(const schedule::Schedule& s, const std::vector<std::string>& weights) {
  for (const tir::Buffer& buffer : concatenate(s.func().inputs, s.func().outputs)) {
    if (!contains(weights, buffer.name()) && !s.layout_of(buffer.name()).empty())
      fail("{} is not a weight, so its layout is fixed; change that of a cache_read or cache_write",
           buffer.name());
  }
}

}  // namespace

void set_own_schedule(Node& node, OwnSchedule::Rule rule) {
  node.own_schedule = std::make_shared<const OwnSchedule>(OwnSchedule{node.definition, std::move(rule)});
}

bool has_own_schedule(const Node& node) {
  return node.own_schedule && node.own_schedule->definition == node.definition;
}

schedule::Trace own_steps(const Node& node, const Target& target) {
  schedule::Schedule s(*node.definition);
  own_rule(node, target,
           map_to_vector(concatenate(s.func().inputs, s.func().outputs), &tir::Buffer::name))(s);
  return s.trace();
}

std::function<void(schedule::Schedule&)> own_rule(const Node& node, const Target& target,
                                                  std::vector<std::string> weights) {
  return [own = node.own_schedule, target, weights = std::move(weights),
          owner = describe(node)](schedule::Schedule& s) {
    try {
      own->rule(s, target);
      require_row_major(s, weights);
    } catch (const Error& error) {
      fail("the schedule of {}: {}", owner, error.what());
    }
  };
}

void settle_own_schedules(Graph& graph, const Target& target, bool are_wanted) {
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) settle_own_schedules(region, target, are_wanted);
    schedule::Trace trace =
        are_wanted && has_own_schedule(node) ? own_steps(node, target) : schedule::Trace();
    if (trace.empty()) {
      node.own_schedule = nullptr;
    } else {
      node.own_schedule = std::make_shared<const OwnSchedule>(
          OwnSchedule{node.definition, node.own_schedule->rule, std::move(trace)});
    }
  }
}

}  // namespace heddle::relay
