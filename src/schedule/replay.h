#pragma once

#include <string>
#include <vector>

#include "schedule/schedule.h"

namespace heddle::schedule {

/// Calls the primitive that a step names, and gives the names of the loops or blocks that it returns.
std::vector<std::string> apply_step(Schedule& s, const Step& step);

}  // namespace heddle::schedule
