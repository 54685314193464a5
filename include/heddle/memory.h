#pragma once

#include <cstdint>
#include <optional>
#include <vector>

/// Heddle's memory planner, for buffers of your own. Link `Heddle::compiler`.
namespace heddle {

/// A buffer that is live from `start` up to, but not at, `end`.
struct BufferLifetime {
  int64_t start = 0;
  int64_t end = 0;
  int64_t size = 0;
};

struct PlanOptions {
  /// If given, the search stops at the first plan that fits, and it is an error if it finds none. Otherwise
  /// it looks for the smallest.
  std::optional<int64_t> capacity;
  double time_limit_seconds = 10;
};

/// An offset for each buffer, such that buffers that are live together share no byte. Each offset is a sum of
/// sizes, so aligned sizes give aligned offsets.
std::vector<int64_t> plan_memory(const std::vector<BufferLifetime>& buffers, const PlanOptions& options = {});

}  // namespace heddle
