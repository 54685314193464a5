#include "memory/squeezer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "memory/sections.h"
#include "support/containers.h"

namespace heddle::memory {
namespace {

/// What a buffer gains when it ejects others, as a share of its base weight.
constexpr double weight_gain = 0.3;
/// The share of what they have gained that all buffers keep then.
constexpr double weight_memory = 0.999;
/// What a move costs for each buffer, besides its sweeps.
constexpr int64_t steps_per_item = 6;

}  // namespace

Squeezer::Squeezer(std::span<const Lifetime> buffers, std::span<const int64_t> offsets)
    : order_(buffers.size()), skyline_(buffers.size()) {
  for (const auto& [first, last, size] : in_sections(buffers)) {
    // Square roots, unlike other powers, have the same bits on every machine.
    const double side = std::sqrt(static_cast<double>(size) * static_cast<double>(last - first));
    const double weight = side * std::sqrt(side);
    items_.push_back({.first = first, .last = last, .size = size, .base_weight = weight, .weight = weight});
  }
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, [&](size_t i) { return offsets[i]; });
}

std::optional<std::vector<int64_t>> Squeezer::squeeze(int64_t height, const Effort& effort) {
  while (!effort.is_spent(steps_)) {
    measure(order_.begin(), order_.end(), &Item::below);
    measure(order_.rbegin(), order_.rend(), &Item::above);
    steps_ += steps_per_item * std::ssize(items_);
    if (eject_one_over(height)) continue;
    if (pool_.empty()) return map_to_vector(items_, &Item::below);
    insert_heaviest(height);
  }
  return std::nullopt;
}

/// Piles the items up in that order, and notes where each comes to rest.
template <class Iterator>
void Squeezer::measure(const Iterator& begin, const Iterator& end, int64_t Item::* space) {
  std::ranges::fill(skyline_, 0);
  std::for_each(begin, end, [&](size_t index) {
    Item& item = items_[index];
    const auto sections = std::span(skyline_).subspan(item.first, item.last - item.first);
    int64_t floor = 0;
    for (const int64_t top : sections) floor = std::max(floor, top);
    item.*space = floor;
    std::ranges::fill(sections, floor + item.size);
    steps_ += std::ssize(sections) / 8;
  });
}

/// The lightest item of any pile that is too high.
bool Squeezer::eject_one_over(int64_t height) {
  const auto lightest = std::ranges::min_element(order_, {}, [&](size_t i) {
    return items_[i].below > items_[i].highest_offset(height) ? items_[i].weight : HUGE_VAL;
  });
  if (lightest == order_.end() || items_[*lightest].below <= items_[*lightest].highest_offset(height))
    return false;
  pool_.push_back(*lightest);
  order_.erase(lightest);
  return true;
}

/// An offset ejects each neighbour that can slide neither under the item nor over it.
int64_t Squeezer::cheapest_offset(const Item& item, int64_t height) {
  const int64_t highest = height - item.size;
  std::vector<std::pair<int64_t, double>> changes{{0, 0}, {highest + 1, 0}};
  for (const size_t index : order_) {
    const Item& other = items_[index];
    const int64_t from = other.highest_offset(height) - item.size + 1;
    if (other.overlaps(item) && from < other.lowest_top())
      changes.insert(changes.end(), {{from, other.weight}, {other.lowest_top(), -other.weight}});
  }
  std::ranges::sort(changes);
  steps_ += steps_per_item * std::ssize(changes);

  const double rounding = 1e-6 * item.base_weight;
  int64_t best = 0;
  double least = HUGE_VAL;
  double cost = 0;
  unsigned ties = 0;
  for (size_t i = 0; changes[i].first <= highest; ++i) {
    cost += changes[i].second;
    const int64_t from = changes[i].first;
    const int64_t to = changes[i + 1].first;
    if (from < 0 || from == to || cost > least + rounding) continue;
    ties = cost < least - rounding ? 1 : ties + 1;
    least = std::min(least, cost);
    if (random_() % ties == 0) best = random_() % 2 == 0 ? from : to - 1;
  }
  return best;
}

void Squeezer::insert_heaviest(int64_t height) {
  const auto heaviest = std::ranges::max_element(pool_, {}, [&](size_t i) { return items_[i].weight; });
  const size_t chosen = *heaviest;
  pool_.erase(heaviest);
  Item& item = items_[chosen];
  const int64_t offset = cheapest_offset(item, height);
  const auto fits_under = [&](size_t i) { return items_[i].lowest_top() <= offset; };
  const auto fits_over = [&](size_t i) { return items_[i].highest_offset(height) >= offset + item.size; };

  const auto ejected = std::ranges::stable_partition(
      order_, [&](size_t i) { return !items_[i].overlaps(item) || fits_under(i) || fits_over(i); });
  if (!ejected.empty()) {
    item.weight += weight_gain * item.base_weight;
    for (Item& any : items_) any.weight = any.base_weight + (any.weight - any.base_weight) * weight_memory;
  }
  pool_.insert(pool_.end(), ejected.begin(), ejected.end());
  order_.erase(ejected.begin(), ejected.end());

  // What lies under an item that fits under does so too, and likewise over, so either split keeps every pile.
  const bool prefers_under = random_() % 2 == 0;
  const auto over = std::ranges::stable_partition(
      order_, [&](size_t i) { return prefers_under ? fits_under(i) : !fits_over(i); });
  order_.insert(over.begin(), chosen);
}

}  // namespace heddle::memory
