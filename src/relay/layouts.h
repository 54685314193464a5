#pragma once

#include <unordered_map>

#include "relay/graph.h"
#include "topi/rules/cpu.h"

namespace heddle::relay {

/// Schedules the kernel of a node, and chooses layouts for the parameters that it is free to.
using ScheduleRule = std::function<void(schedule::Schedule&, const topi::Freedoms&, const Node&)>;

struct Kernels {
  std::vector<schedule::Schedule> distinct;
  std::vector<std::string> origins;  ///< How each was scheduled: "default", "measured" or "estimated".
  std::unordered_map<const Node*, size_t> of_node;  ///< For those with a definition, in regions too.
};

/// Gives each node a scheduled kernel, and with it each value a layout. A kernel stores its result however
/// suits it, and its readers are scheduled for that, so no kernel exists only to change a layout. The graph's
/// inputs and outputs stay row-major. Nodes that would get the same code share a kernel.
Kernels schedule_with_layouts(const Graph& graph, const ScheduleRule& rule);

}  // namespace heddle::relay
