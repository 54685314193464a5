#pragma once

#include <set>

#include "relay/graph.h"

namespace heddle::driver {

/// The contents of the constants that are windows.
using Windows = std::set<const void*>;

/// The sizes of window to try under a limit, largest first. The last does not depend on the limit, so the
/// least memory that it needs is a limit that works.
std::vector<int64_t> window_sizes(const relay::Graph& graph, int64_t limit);

/// Cuts each node that reads a constant of over twice `window_bytes` into nodes that each read one window of
/// it. No sum is split, so each element is computed as it was. A node that allows no such cut stays whole.
Windows cut_into_windows(relay::Graph& graph, int64_t window_bytes);

}  // namespace heddle::driver
