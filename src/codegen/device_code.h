#pragma once

#include "support/target.h"
#include "tir/analyzer.h"
#include "tir/device_kernel.h"

/// What the GPU back ends need to know about a kernel, whichever language they write it in.
namespace heddle::codegen {

/// The ranges of the block's and the thread's index.
tir::Analyzer launch_ranges(const tir::DeviceKernel& kernel);

/// What an asynchronous store moves: `bytes` from `source` where `is_inside` holds, and zeros elsewhere.
struct AsyncCopy {
  tir::Expr target;
  tir::Expr source;
  tir::Expr is_inside;
  int bytes = 0;
};

/// Nothing if the store is not asynchronous, or has been simplified to zeros.
std::optional<AsyncCopy> as_async_copy(const tir::Store& store);

/// How many blocks it has at most, and at least one.
int64_t most_blocks(const tir::DeviceKernel& kernel);
/// The shared memory that its launch must ask for, because the code cannot declare so much. Otherwise 0.
int64_t dynamic_shared_bytes(const tir::DeviceKernel& kernel, const Target& target);
/// The parameters that follow the pointers.
std::span<const tir::Var> symbolic_extents(const tir::Func& kernel);

/// Whether `expr` is 2 to a float32 power, which a GPU has an instruction for.
bool is_power_of_two(const tir::Expr& expr);

/// Whether `expr` is an i64 that provably fits in 32 bits, with room for a loop counter's last step.
bool fits_32_bits(const tir::Expr& expr, const tir::Analyzer& known);

/// Whether threads may pass data through the outputs. Those must then not be declared free of aliases, which
/// would let a compiler move their accesses across barriers and fences.
bool threads_communicate(const tir::Func& func);

/// The length of a thread's own buffer.
int64_t private_elements(const tir::Buffer& buffer, const tir::Analyzer& known);

}  // namespace heddle::codegen
