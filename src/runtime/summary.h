#pragma once

#include "heddle/report.h"
#include "runtime/program.h"

namespace heddle::runtime {

/// Sizes are for the top of each range.
Report summarize(const Program& program);

}  // namespace heddle::runtime
