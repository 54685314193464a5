#pragma once

#include <span>
#include <vector>

#include "runtime/trials/messages.h"

namespace heddle::runtime::trials {

double median(std::vector<double> samples);

/// Compares times that were taken in turns, round by round, so that a drift in the machine's speed cancels.
Timing compare(std::span<const double> seconds, std::span<const double> default_seconds);

/// Whether the gain is beyond the noise, and worth having.
bool is_clear_gain(const Timing& timing);

}  // namespace heddle::runtime::trials
