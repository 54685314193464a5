#pragma once

#include "support/target.h"
#include "tir/device_kernel.h"

namespace heddle::schedule {

/// Turns a scheduled function, or a procedure, into what code generators take: stores to one-dimensional
/// buffers, in serial and parallel loops, with explicit vectors. Parameters keep their order and become flat.
tir::Func lower(tir::Func func);

struct Launches {
  std::vector<tir::DeviceKernel> kernels;  ///< In order. Their buffers bear the names of the function's own.
  std::vector<tir::Buffer> workspace;      ///< The temporaries that carry data from one to another.
};

/// The same for a GPU, where each top-level nest is a launch. Throws if the target's limits are exceeded.
Launches lower_for_gpu(tir::Func func, const Target& target);

}  // namespace heddle::schedule
