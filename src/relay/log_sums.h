#pragma once

#include "relay/graph.h"

namespace heddle::relay {

/// Redefines `log(sum(exp(x - max(x))))`, the heart of a log-softmax that is spelled out. Adding terms to the
/// peak's 1 rounds the small ones away, and with them the log-probability of a confident prediction.
void stabilize_log_sums(Graph& graph);

}  // namespace heddle::relay
