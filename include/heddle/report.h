#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace heddle {

/// One launch of a kernel.
struct KernelReport {
  std::string name;                ///< Launches of identical code share a name.
  std::vector<std::string> nodes;  ///< The model's nodes that it computes.
  int64_t flops = 0;
  int64_t bytes = 0;                 ///< The least that it must read and write.
  std::string schedule;              ///< How its schedule was chosen.
  std::vector<std::string> modules;  ///< The paths that PyTorch records for its nodes.
};

/// One exchange between ranks. Those that only make an output whole are not reported.
struct CollectiveReport {
  std::string kind;
  int64_t bytes = 0;  ///< Of the result, on one rank.
  std::string cause;
};

struct ShardingReport {
  int64_t ranks = 1;
  std::string mesh;
  std::vector<std::pair<std::string, std::string>> values;  ///< A name and its sharding.
};

/// A part of an operand that stays in slow memory, and the space through which a kernel reads it.
struct WindowReport {
  std::string operand;
  int64_t start = 0;  ///< The kernel, by its place in the report, from which the space is held.
  int64_t use = 0;
  int64_t bytes = 0;
  int64_t copy_bytes = 0;  ///< What is filled ahead. 0 if the space is only reserved, and filled at its use.
};

/// On one device. What a loop copies counts once.
struct MemoryReport {
  int64_t weight_bytes = 0;
  int64_t state_bytes = 0;
  int64_t arena_bytes = 0;        ///< What each context holds for intermediate values.
  int64_t lower_bound_bytes = 0;  ///< The least arena that this order of kernels allows.
  int64_t peak_bytes = 0;         ///< The arena, resident weights, state, inputs and outputs.
  std::optional<int64_t> limit_bytes;
  int64_t resident_weight_bytes = 0;
  int64_t streamed_bytes = 0;    ///< Copied into the arena in each run.
  int64_t prefetched_bytes = 0;  ///< The part of that which is copied beside kernels.
  int64_t evicted_bytes = 0;
  double predicted_stall_seconds = 0;
  std::vector<WindowReport> windows;
};

/// What the compiler made of a model.
struct Report {
  std::string target;
  std::vector<KernelReport> kernels;  ///< In the order that they run.
  MemoryReport memory;
  std::vector<CollectiveReport> collectives;
  ShardingReport sharding;
  std::vector<std::string> variants;  ///< The target of each. The rest describes the one for `target`.
  std::string precision = "f32";
};

std::string to_json(const Report& report);

/// What one launch did in the emulator. This is evidence about traffic, and says nothing of speed.
struct KernelCounters {
  int64_t global_bytes_read = 0;  ///< Summed over threads, with no cache in between.
  int64_t global_bytes_written = 0;
  int64_t sectors_read = 0;  ///< The aligned runs of 32 bytes that each access by a warp touches, summed.
  int64_t sectors_written = 0;
  std::map<int, int64_t> accesses_by_width;  ///< Threads' global loads and stores, by their size in bytes.
  int64_t bank_conflicts = 0;                ///< Extra passes that accesses to shared memory needed.
  int64_t instructions = 0;                  ///< Counted once for each warp that executes one.
  int64_t matrix_instructions = 0;           ///< Those among them that multiply matrices.
  int64_t shared_bytes_read = 0;             ///< Summed over threads.
  int64_t shared_bytes_written = 0;
};

/// One copy between slow memory and the arena.
struct CopyTime {
  std::string operand;
  int64_t bytes = 0;
  bool is_eviction = false;
  bool is_background = false;
  double start_seconds = 0;
  double seconds = 0;
};

struct KernelTime {
  double start_seconds = 0;  ///< Since the run began.
  double seconds = 0;
  std::optional<KernelCounters> counters;  ///< In the emulator, which gives these and leaves the times at 0.
  std::vector<CopyTime> copies;            ///< Under a memory limit: copies from around this launch.
};

/// Writes one run in Chrome's trace event format, which Perfetto opens.
void save_trace(const std::filesystem::path& path, const Report& report, std::span<const KernelTime> times);

}  // namespace heddle
