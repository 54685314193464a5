#pragma once

#include "heddle/sharding.h"
#include "relay/graph.h"

namespace heddle::relay {

/// Propagates the annotations, and rewrites the graph into what each rank runs. It still takes whole inputs
/// and gives whole outputs. Does nothing if there is no mesh.
void partition(Graph& graph, const ShardingOptions& options);

/// Once constants are folded, gives each rank its own part of those that are sharded, in `Value::shards`.
void split_weights(Graph& graph);

}  // namespace heddle::relay
