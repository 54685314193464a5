#pragma once

#include <functional>
#include <set>

#include "relay/graph.h"
#include "runtime/program.h"

namespace heddle::driver {

/// The contents of the constants that are windows: where they start, and their bytes. The first window of a
/// constant may start where the whole does.
using Windows = std::set<std::pair<const void*, size_t>>;

/// Tries sizes of window, and none at all, until `build` throws no `LimitError`. The limit decides only their
/// order, so the error that asks for the least gives a limit that works, and the least that does.
runtime::Program build_with_windows(const relay::Graph& graph, int64_t limit,
                                    const std::function<runtime::Program(std::optional<int64_t>)>& build);

/// Cuts each node that reads a constant of over twice `window_bytes` into nodes that each read one window of
/// it. No sum is split, so each element is computed as it was. A node that allows no such cut stays whole.
Windows cut_into_windows(relay::Graph& graph, int64_t window_bytes);

}  // namespace heddle::driver
