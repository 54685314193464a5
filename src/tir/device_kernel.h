#pragma once

#include "tir/stmt.h"

namespace heddle::tir {

/// One launch on a GPU, lowered to the code of a single thread. The grid and its blocks have one dimension.
///
/// The body has only serial loops, and flat buffers. Expressions are scalars, with one exception: a store
/// whose target and value are both `buffer[ramp(base, 1, lanes)]` copies 4, 8 or 16 bytes at once, between a
/// thread's own buffer and any other, and both addresses are aligned to that size if the buffers are aligned
/// to 16. The value may be under an `if_then_else` that gives zeros otherwise. An asynchronous store is such
/// a copy from global to shared memory, and may be a scalar. Every thread of a block reaches each barrier,
/// and every lane of a warp each shuffle.
struct DeviceKernel {
  /// Its `dims` are the index of the block, that of the thread, and then its symbolic extents. Outputs may
  /// also be read.
  Func func;
  Expr blocks = 1;
  int64_t threads = 1;
  int64_t shared_bytes = 0;
};

}  // namespace heddle::tir
