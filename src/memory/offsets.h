#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace heddle::memory {

/// A buffer that is live at the steps in [start, end).
struct Lifetime {
  int64_t start = 0;
  int64_t end = 0;
  int64_t size = 0;
};

/// Bounds the search that follows the heuristic. Without a deadline, the result is the same on every run.
struct Effort {
  int64_t steps = 20'000'000;  ///< Each is a look at one buffer, and takes a few nanoseconds.
  std::optional<std::chrono::steady_clock::time_point> deadline;

  bool is_spent(int64_t steps_taken) const {
    return steps_taken >= steps || (deadline && std::chrono::steady_clock::now() >= *deadline);
  }
};

/// An offset for each buffer, such that buffers that are live together share no byte. Each offset is a sum of
/// sizes, so aligned sizes give aligned offsets. They take as few bytes as `effort` can find or, given a
/// capacity, are the first that fit in it.
std::vector<int64_t> plan_offsets(std::span<const Lifetime> buffers, std::optional<int64_t> capacity = {},
                                  const Effort& effort = {});

/// Where the highest buffer ends.
int64_t height_of(std::span<const Lifetime> buffers, std::span<const int64_t> offsets);

/// The most bytes that are live at one step. No plan fits in less.
int64_t lower_bound_bytes(std::span<const Lifetime> buffers);

}  // namespace heddle::memory
