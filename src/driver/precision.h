#pragma once

#include "driver/evaluator.h"
#include "driver/source.h"
#include "heddle/heddle.h"
#include "relay/graph.h"
#include "support/target.h"

namespace heddle::driver {

/// Throws if the source's results would be lost at that precision.
void require_precision_suits(const Source& source, Precision precision);

/// Rounds as much as the precision allows and the target gains by.
void apply_precision(relay::Graph& graph, Precision precision, const Target& target, Evaluator& evaluate);

}  // namespace heddle::driver
