#pragma once

#include "memory/offsets.h"
#include "memory/tiers.h"

/// Checks that share no code with the planners. Each throws at the first fault that it finds.
namespace heddle::memory {

/// No two buffers share a byte at the same step, and all lie within `capacity`.
void check_offsets(std::span<const Lifetime> buffers, std::span<const int64_t> offsets, int64_t capacity);

/// The same for a plan's stays. Also, each use finds its tensor in place, no copy is later than the plan
/// says, the ledger pays for just the prefetches, and a window that is only reserved spans one step.
void check_plan(const Problem& problem, const TierPlan& plan);

}  // namespace heddle::memory
