#pragma once

#include "relay/passes.h"
#include "support/target.h"

namespace heddle::relay {

/// Redefines the convolutions with constant weights that a CPU would run faster by minimal filtering. Weights
/// of few significant bits are left alone, since their direct sums may well be exact.
/// Returns whether there were any.
bool use_winograd(Graph& graph, const Target& target, const Evaluator& evaluate);

}  // namespace heddle::relay
