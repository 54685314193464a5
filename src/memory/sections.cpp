#include "memory/sections.h"

#include <algorithm>

#include "support/containers.h"

namespace heddle::memory {

std::vector<Lifetime> in_sections(std::span<const Lifetime> buffers) {
  std::vector<int64_t> starts = map_to_vector(buffers, &Lifetime::start);
  std::vector<int64_t> ends = map_to_vector(buffers, &Lifetime::end);
  std::ranges::sort(starts);
  std::ranges::sort(ends);
  // A start opens a section only if something has ended since the last one: the rest hold fewer buffers.
  std::vector<int64_t> openings;
  for (const int64_t start : starts) {
    if (openings.empty() || *std::ranges::upper_bound(ends, openings.back()) <= start)
      openings.push_back(start);
  }
  return map_to_vector(buffers, [&](const Lifetime& buffer) {
    return Lifetime{std::ranges::upper_bound(openings, buffer.start) - openings.begin() - 1,
                    std::ranges::lower_bound(openings, buffer.end) - openings.begin(), buffer.size};
  });
}

}  // namespace heddle::memory
