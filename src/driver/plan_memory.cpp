#include <algorithm>

#include "heddle/memory.h"
#include "memory/checker.h"
#include "support/error.h"

namespace heddle {
namespace {

/// Among more buffers than this, the search seldom beats the heuristic, so it is brief unless a capacity
/// depends on it.
constexpr size_t most_buffers_to_search_fully = 2000;
constexpr double longest_time_limit_seconds = 1e9;

std::vector<memory::Lifetime> checked_lifetimes(const std::vector<BufferLifetime>& buffers) {
  std::vector<memory::Lifetime> lifetimes;
  int64_t bytes_left = INT64_MAX / 2;
  for (const auto& [start, end, size] : buffers) {
    if (end < start) fail("buffer {} ends at {}, before it starts at {}", lifetimes.size(), end, start);
    if (size < 0) fail("buffer {} has a negative size, {}", lifetimes.size(), size);
    bytes_left -= size;
    if (bytes_left < 0) fail("the sizes of the buffers add up to more than 2^62");
    lifetimes.push_back({start, end, size});
  }
  return lifetimes;
}

memory::Effort effort_for(size_t buffers, const PlanOptions& options) {
  if (!(options.time_limit_seconds >= 0))
    fail("the time limit must be at least 0 seconds, not {}", options.time_limit_seconds);
  const std::chrono::duration<double> limit(std::min(options.time_limit_seconds, longest_time_limit_seconds));
  memory::Effort effort{.deadline = std::chrono::steady_clock::now() +
                                    std::chrono::duration_cast<std::chrono::nanoseconds>(limit)};
  if (options.capacity || buffers <= most_buffers_to_search_fully) effort.steps = INT64_MAX;
  return effort;
}

}  // namespace

std::vector<int64_t> plan_memory(const std::vector<BufferLifetime>& buffers, const PlanOptions& options) {
  const memory::Effort effort = effort_for(buffers.size(), options);
  const std::vector<memory::Lifetime> lifetimes = checked_lifetimes(buffers);
  const int64_t capacity = options.capacity.value_or(INT64_MAX);
  if (const int64_t least = memory::lower_bound_bytes(lifetimes); least > capacity)
    fail("the buffers cannot fit in a capacity of {}: {} bytes are live at once", capacity, least);
  std::vector<int64_t> offsets = memory::plan_offsets(lifetimes, options.capacity, effort);
  if (const int64_t height = memory::height_of(lifetimes, offsets); height > capacity)
    fail("found no plan within a capacity of {} in {} seconds; one of {} bytes exists", capacity,
         options.time_limit_seconds, height);
  memory::check_offsets(lifetimes, offsets, capacity);
  return offsets;
}

}  // namespace heddle
