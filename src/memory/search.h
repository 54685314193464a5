#pragma once

#include <optional>
#include <random>

#include "memory/offsets.h"

namespace heddle::memory {

/// A backtracking search for offsets under a given height, after the ideas of the MiniMalloc paper.
///
/// It builds only canonical plans: from the bottom up, with each buffer resting on the floor or on another.
/// Each choice puts one buffer at the lowest open level, or makes it wait for something to rest on. Buffers
/// that no longer share a step are solved apart.
class Search {
 public:
  enum class Outcome : uint8_t { found, impossible, gave_up };

  /// Every buffer must need space.
  explicit Search(std::span<const Lifetime> buffers);

  /// Each attempt takes the buffers in another order, and learns from those before it where plans fail.
  Outcome attempt(int64_t height, int64_t most_choices, const Effort& effort);
  /// After an attempt that found them.
  std::vector<int64_t> offsets() const;
  int64_t steps() const { return steps_; }

 private:
  /// Time is cut into sections, within which the same buffers are live.
  struct Section {
    int64_t load = 0;  ///< The bytes of its buffers that are not placed yet.
    int witness = 0;   ///< A buffer that was last seen to start low enough for them all to fit.
    double failures = 0;
  };

  enum class Status : uint8_t { ready, waiting, placed };

  struct Item {
    int first = 0;  ///< Its sections are [first, last).
    int last = 0;
    int64_t size = 0;
    int64_t low = 0;           ///< The least offset that is left for it. Once it is placed, its offset.
    int64_t declined_top = 0;  ///< Where it would have ended, had it not waited.
    Status status = Status::ready;
    int rank = 0;

    bool overlaps(const Item& other) const { return first < other.last && other.first < last; }
  };

  /// The items from `begin` to `end` that are not placed.
  struct Group {
    int begin = 0;
    int end = 0;
  };

  void rank_items();
  template <class Number>
  double greatest(const Item& item, Number Section::* measure);
  bool solve_apart(Group group, int depth);
  bool solve(Group group, int depth);
  std::optional<int64_t> lowest_level(Group group) const;
  bool has_room(Group group, int64_t level);
  int choose(Group group, int64_t level);
  void place(Group group, int chosen);
  bool make_wait(Group group, int chosen);
  Item& change(int item);
  void undo_to(size_t mark);

  std::vector<size_t> buffer_of_;  ///< By item. Items are ordered by their first section.
  std::vector<Lifetime> buffers_;
  std::vector<Item> items_;
  std::vector<Section> sections_;
  std::vector<std::pair<int, Item>> trail_;  ///< Items as they were before each change.
  std::mt19937 random_{1};
  int64_t attempts_ = 0;
  int64_t steps_ = 0;

  // Of the attempt under way.
  int64_t height_ = 0;
  int64_t choices_left_ = 0;
  const Effort* effort_ = nullptr;
};

}  // namespace heddle::memory
