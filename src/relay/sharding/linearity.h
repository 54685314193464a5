#pragma once

#include "relay/sharding/stages.h"

namespace heddle::relay::sharding {

/// Whether a stage may run on partial sums of those operands: summing its results gives the result of the
/// sums.
bool is_linear(const Stages& stages, const Stage& stage, const std::vector<tir::Buffer>& operands);

}  // namespace heddle::relay::sharding
