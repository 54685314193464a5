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
  Stages stages;  ///< None unless the node is index math.
  std::vector<StageSlots> slots;
  size_t row_axes = 0;  ///< Of a procedure.

  bool has_rule() const { return !slots.empty() || row_axes > 0; }
};

/// Where a value comes from.
enum class Source : uint8_t {
  data,
  annotated_constant,  ///< An annotated or grouped constant, or a constant that is computed from one.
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
