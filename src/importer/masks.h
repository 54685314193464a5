#pragma once

#include "importer/model.h"
#include "relay/graph.h"

namespace heddle::importer {

/// Ranges for the open dimensions of masks: inputs of integers or booleans that the graph only indexes, at
/// positions that follow from sizes. No operator ties such a dimension to the others, but it need be no
/// longer than what is read from it. `known` has the ranges of the other dimensions.
SizeRanges ranges_of_masks(const relay::Graph& graph, const SizeRanges& known);

}  // namespace heddle::importer
