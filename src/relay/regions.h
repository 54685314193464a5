#pragma once

#include "relay/graph.h"
#include "tir/rewrite.h"

/// Moving nodes between a graph and its regions.
namespace heddle::relay {

/// Appends a copy of the region's nodes that reads `inputs`, and gives the values of its results. `dims`
/// replaces symbolic extents, such as a loop's iteration. Those that the region itself sets get new symbols.
std::vector<ValueId> inline_region(Graph& graph, const Graph& region, const std::vector<ValueId>& inputs,
                                   tir::Substitution dims = {});

/// Nodes that were taken out of a graph, and still name its values.
struct Fragment {
  std::vector<ValueId> parameters;
  std::vector<Node> nodes;
  std::vector<ValueId> results;
};

/// Appends a branch or loop with a region for each fragment, and gives its results. What the fragments read
/// from the graph is added to the node's inputs.
std::vector<ValueId> add_control_flow(Graph& graph, Node node, std::vector<Fragment> fragments);

/// Gives the regions of each node their own copy of its constant inputs, to fold and pack. The elements stay
/// shared. Inputs that no region reads are dropped.
void move_constants_into_regions(Graph& graph);

/// In a loop's region: appends an update that gives `rows` with `row` at the loop's iteration of axis 0.
ValueId add_row_update(Graph& region, ValueId rows, ValueId row, const Loop& loop,
                       std::vector<Origin> origins);
bool writes_row(const Node& node);

/// Appends an update that gives `target` with a smaller tensor of the same rank in the corner at index 0.
ValueId add_corner_update(Graph& graph, ValueId target, ValueId corner, std::vector<Origin> origins);

}  // namespace heddle::relay
