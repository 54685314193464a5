#pragma once

#include "heddle/sharding.h"
#include "relay/graph.h"

namespace heddle::relay {

bool asks_for_sharding(const ShardingOptions& options);

/// By value name, its axes once the annotations have been propagated: `[{"a"}, {}]`.
std::map<std::string, std::string> propagate_shardings(const Graph& graph, const ShardingOptions& options);

/// Propagates the annotations, and rewrites the graph into what each rank runs. It still takes whole inputs
/// and gives whole outputs. Does nothing if the options are empty.
void partition(Graph& graph, const ShardingOptions& options);

/// Once constants are folded, gives each rank its own part of those that are sharded, in `Value::shards`.
void split_weights(Graph& graph);

}  // namespace heddle::relay
