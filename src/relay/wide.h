#pragma once

#include <algorithm>
#include <vector>

namespace heddle::relay {

/// A kernel's compile time grows faster than its inputs, and a GPU takes only so many arguments.
inline constexpr size_t most_kernel_inputs = 64;

/// Replaces runs of neighbours by what `combine` makes of them, until one kernel can take all that are left.
template <class T, class Combine>
std::vector<T> narrow_down(std::vector<T> items, const Combine& combine) {
  while (items.size() > most_kernel_inputs) {
    std::vector<T> combined;
    for (size_t first = 0; first < items.size(); first += most_kernel_inputs) {
      const size_t end = std::min(first + most_kernel_inputs, items.size());
      combined.push_back(end - first == 1
                             ? items[first]
                             : combine(std::vector<T>(items.begin() + first, items.begin() + end)));
    }
    items = std::move(combined);
  }
  return items;
}

}  // namespace heddle::relay
