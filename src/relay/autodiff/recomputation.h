#pragma once

#include "relay/graph.h"

namespace heddle::relay {

/// Cuts the first `forward_nodes` into runs, about as many as the square root of the number of values that
/// the later nodes read from them. Those then read only what passes from one run to another, and compute the
/// rest again.
void recompute_between_checkpoints(Graph& graph, size_t forward_nodes);

}  // namespace heddle::relay
