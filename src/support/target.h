#pragma once

#include <string>
#include <vector>

#include "heddle/array.h"

namespace heddle {

enum class Backend : uint8_t { cpu, cuda, nvptx, rocm };

/// What schedule rules and code generators know about a machine. Rules read these numbers, never the names.
struct Target {
  std::string name;                   ///< As users write it: "cpu:x86-64-v3".
  std::string triple;                 ///< LLVM's spelling.
  std::string cpu;                    ///< LLVM's spelling.
  std::vector<std::string> features;  ///< LLVM's names for the instruction sets that generated code may use.

  int vector_bytes = 16;
  int vector_registers = 16;
  int multiply_adds_in_flight = 8;  ///< Latency times issue width: the accumulators that keep the units busy.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;

  // For a GPU, `cpu` is its architecture, such as "sm_90" or "gfx942", and `vector_bytes` its widest access.
  Backend backend = Backend::cpu;
  int warp_size = 32;
  int max_threads = 1024;  ///< In a block.
  int64_t shared_bytes = 48 << 10;
  int64_t max_shared_bytes = 0;  ///< If more than `shared_bytes`: what a launch may ask the driver for.
  int multiprocessors = 1;       ///< Of a typical card.
  std::vector<std::string> matrix_instructions;  ///< From tir/matrix_instructions.h, the preferred first.
  bool has_async_copies = false;  ///< From global to shared memory, without passing through registers.

  /// The shared memory that one block can have.
  int64_t shared_limit() const { return max_shared_bytes > shared_bytes ? max_shared_bytes : shared_bytes; }
  bool is_gpu() const { return backend != Backend::cpu; }
  int vector_lanes(DType dtype) const { return vector_bytes / static_cast<int>(size_of(dtype)); }
};

}  // namespace heddle
