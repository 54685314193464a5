#pragma once

#include "relay/graph.h"
#include "relay/sharding/schedule.h"

namespace heddle::relay::sharding {

/// A stage among the tensors of a graph.
struct StageSlots {
  Rule rule;
  std::vector<Slot> operands;
  std::vector<Slot> results;
};

struct NodeSlots {
  Stages stages;  ///< None if the node is not index math, and so has no rule.
  std::vector<StageSlots> slots;
};

/// Where a value comes from.
enum class Source : uint8_t {
  data,
  annotated_constant,  ///< A constant that is annotated or grouped, or is computed from constants and such a
                       ///< one.
  constant,            ///< Any other. Each of its uses has a sharding of its own, so it does not couple them.
};

/// A sharding for everything in a graph. It points into the definitions of the graph's nodes.
struct Propagation {
  Mesh mesh;
  std::vector<Sharding> shardings;  ///< By slot.
  std::vector<NodeSlots> nodes;
  std::vector<Source> sources;  ///< By ValueId.

  std::vector<Axes> dims_of(Slot slot) const;
};

Propagation propagate(const Graph& graph, const ShardingOptions& options);

}  // namespace heddle::relay::sharding
