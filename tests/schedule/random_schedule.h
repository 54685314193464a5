#pragma once

#include "schedule/schedule.h"

/// Generators for use inside a property.
namespace heddle::schedule {

/// A chain of small operators with awkward sizes, exact on small whole numbers. It may have one symbolic
/// extent.
tir::Func random_func();
/// Values for its symbolic extents.
std::vector<int64_t> random_dims(const tir::Func& func, int least);

/// Tries steps at random on any loop, block or buffer, and keeps those that are not refused.
void apply_random_steps(Schedule& s, int attempts);

}  // namespace heddle::schedule
