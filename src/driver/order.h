#pragma once

#include <unordered_map>

#include "relay/graph.h"

namespace heddle::driver {

/// For state, and for what a loop carries: the input whose place each new value takes. `owner` is the node
/// that the graph is a region of, if it is one.
std::unordered_map<relay::ValueId, relay::ValueId> replaced_inputs(const relay::Graph& graph,
                                                                   const relay::Node* owner);

/// Reorders kernels, if that lowers the most bytes that are live at once. None moves past a node that is not
/// a kernel, so extents are measured and checked before their uses, and collectives keep their order.
void order_for_memory(relay::Graph& graph, const relay::Node* owner = nullptr);

}  // namespace heddle::driver
