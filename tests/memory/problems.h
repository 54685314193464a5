#pragma once

#include <random>

#include "memory/offsets.h"

namespace heddle::memory {

inline bool share_a_step(const Lifetime& a, const Lifetime& b) { return a.start < b.end && b.start < a.end; }

inline std::vector<Lifetime> random_buffers(unsigned seed, unsigned count, unsigned longest_life,
                                            unsigned sizes = 100) {
  std::mt19937 random(seed);
  const auto below = [&](unsigned limit) { return static_cast<int64_t>(random() % limit); };
  std::vector<Lifetime> buffers(count);
  for (Lifetime& buffer : buffers) {
    buffer.start = below(count);
    buffer.end = buffer.start + 1 + below(longest_life);
    buffer.size = 64 * (1 + below(sizes));
  }
  return buffers;
}

}  // namespace heddle::memory
