#pragma once

#include <random>

#include "memory/offsets.h"

namespace heddle::memory {

/// A local search that squeezes a plan under a given height. Unlike `Search` it proves nothing, but it can
/// undo an early mistake without undoing all that came after.
///
/// A plan is only an order from bottom to top, in which buffers slide up and down to make way. Those that
/// have no place wait in a pool. Each move takes one from there and puts it where it ejects the least weight,
/// and a buffer that has to eject others grows heavier, so that hard ones come to keep their places.
class Squeezer {
 public:
  /// Starts from a valid plan. Every buffer must need space.
  Squeezer(std::span<const Lifetime> buffers, std::span<const int64_t> offsets);

  /// Goes on from where it last stopped. Gives the offsets, if it finds any within `effort`.
  std::optional<std::vector<int64_t>> squeeze(int64_t height, const Effort& effort);
  int64_t steps() const { return steps_; }

 private:
  struct Item {
    int64_t first = 0;  ///< Its sections are [first, last).
    int64_t last = 0;
    int64_t size = 0;
    int64_t below = 0;  ///< The least space that the order needs under it, and over it.
    int64_t above = 0;
    double base_weight = 0;
    double weight = 0;

    bool overlaps(const Item& other) const { return first < other.last && other.first < last; }
    int64_t lowest_top() const { return below + size; }
    int64_t highest_offset(int64_t height) const { return height - above - size; }
  };

  template <class Iterator>
  void measure(const Iterator& begin, const Iterator& end, int64_t Item::* space);
  bool eject_one_over(int64_t height);
  int64_t cheapest_offset(const Item& item, int64_t height);
  void insert_heaviest(int64_t height);

  std::vector<Item> items_;
  std::vector<size_t> order_;
  std::vector<size_t> pool_;
  std::vector<int64_t> skyline_;  ///< By section.
  std::mt19937 random_{1};
  int64_t steps_ = 0;
};

}  // namespace heddle::memory
