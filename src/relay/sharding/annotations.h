#pragma once

#include "relay/graph.h"
#include "relay/sharding/notation.h"

namespace heddle::relay::sharding {

/// The options, checked against a graph.
struct Annotations {
  std::map<ValueId, Sharding> shardings;
  std::vector<std::vector<ValueId>> groups;
};

/// The mesh, once all that needs no graph has been checked.
Mesh checked_mesh(const ShardingOptions& options);

/// Where several patterns match a value, its own name wins, and otherwise the last one.
Annotations find_annotations(const Graph& graph, const Mesh& mesh, const ShardingOptions& options);

/// The inputs, the constants that nodes read, the results of nodes and the outputs, in that order of use.
std::vector<Output> named_values(const Graph& graph);

}  // namespace heddle::relay::sharding
