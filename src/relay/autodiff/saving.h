#pragma once

#include "relay/graph.h"

namespace heddle::relay {

/// Chooses which results of the first `forward_nodes` the later nodes read, so as to move the fewest bytes.
/// They compute the other elementwise results again in their own definitions, and the forward nodes still
/// fuse.
void save_cheapest_values(Graph& graph, size_t forward_nodes);

}  // namespace heddle::relay
