#pragma once

#include <cstdint>

/// How the executor and CPU kernels call each other. Any change here is a new `kernel_abi_version`.
namespace heddle::runtime {

inline constexpr uint32_t kernel_abi_version = 1;

struct KernelContext;

/// One iteration of a parallel loop. `scratch` is aligned to 64 bytes and private to the calling thread.
using Task = void (*)(const void* closure, int64_t index, void* scratch);

struct KernelContext {
  /// Runs `task` for each index below `count`. Returns 0, or the status that the kernel must return at once.
  int32_t (*parallel_for)(KernelContext* context, Task task, const void* closure, int64_t count,
                          int64_t scratch_bytes);
  /// Records an index that is outside an axis. The kernel goes on with a safe index, and the run then fails.
  /// Called from any thread.
  void (*report_bad_index)(KernelContext* context, int64_t index, int64_t extent);
};

/// `args` are the buffers, then the kernel's workspace; `dims` are its symbolic extents. Returns 0 on
/// success. Buffers need only the alignment of their elements, and one that is written overlaps no other.
using Kernel = int32_t (*)(void* const* args, const int64_t* dims, KernelContext* context);

/// A GPU kernel takes one pointer for each buffer, aligned to 16 bytes, then one to this, which starts as
/// zeros, and then an i64 for each symbolic extent. Shared memory beyond the target's static limit is
/// dynamic, and the launch gives its size. A thread that meets a bad index goes on with index 0; the one that
/// atomically exchanges `is_set` from 0 to 1 fills in the rest.
struct BadIndex {
  uint32_t is_set;
  uint32_t unused;
  int64_t index;
  int64_t extent;
};

}  // namespace heddle::runtime
