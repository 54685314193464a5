#pragma once

#include "relay/sharding/holdings.h"

namespace heddle::relay::sharding {

/// Appends what each device runs for a node that has a rule, and adds its results to the holdings. The stages
/// stay in one node unless data must move between them.
void partition_node(Graph& graph, const Node& node, const NodeSlots& slots, const Propagation& propagation,
                    Holdings& holdings);

}  // namespace heddle::relay::sharding
