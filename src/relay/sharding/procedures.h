#pragma once

#include "relay/sharding/holdings.h"

/// A procedure is not index math, but its accesses still tell whether it treats rows one by one, as a sort
/// does. Devices may then divide the rows.
namespace heddle::relay::sharding {

/// How many leading axes all the procedure's buffers share, such that each of its nests only loops over them.
size_t count_row_axes(const tir::Func& procedure);

/// Appends what each device runs for such a procedure, and adds its results to the holdings.
void partition_rows(Graph& graph, const Node& node, size_t row_axes, Holdings& holdings);

}  // namespace heddle::relay::sharding
