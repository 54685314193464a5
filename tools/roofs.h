#pragma once

#include "heddle/runtime.h"

namespace heddle::tools {

/// The speeds that bound a roofline plot.
struct Roofs {
  double flops_per_second = 0;
  double bytes_per_second = 0;
};

/// Compiles a large matrix product and a pass over more memory than a cache holds, for the target and the
/// precision of that module, and times them.
Roofs measure_roofs(const Module& module, const RunOptions& options);

}  // namespace heddle::tools
