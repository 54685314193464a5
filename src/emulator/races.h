#pragma once

#include <optional>
#include <vector>

#include "emulator/kernel.h"

/// Finds two accesses to a byte, one of them a write, that nothing orders. Blocks run one after another, and
/// a clock ticks at each start of a block and each barrier, so a time says which block it belongs to.
namespace heddle::emulator {

/// Who touched memory, and when. Zero is nobody, and later accesses are greater.
using Stamp = uint64_t;

namespace stamp {
inline constexpr Stamp thread_mask = 0x3ff;
inline constexpr Stamp atomic = 0x400;
inline constexpr Stamp write = 0x800;
inline constexpr Stamp tick = 0x1000;
}  // namespace stamp

/// Which earlier accesses happen before those that the running block makes now.
class Ordering {
 public:
  Ordering(int threads, int lanes) : lanes_(lanes), threads_(threads), progress_(threads) {}

  void start_block();
  void pass_barrier();
  void pass_warp_barrier(int first_thread, LaneMask lanes);
  /// A fence and then an atomic release what a thread has seen; a later atomic and then a fence acquire it.
  /// Which elements the two atomics touch is not checked.
  void pass_fence(int first_thread, LaneMask lanes);
  void pass_atomic(int thread);

  Stamp now() const { return now_; }
  int64_t block_of(Stamp access) const;

  /// Other blocks cannot race on shared memory, because each has its own.
  template <bool is_shared>
  bool precedes(Stamp earlier, Stamp access) const {
    if (earlier < barrier_) {
      if (is_shared || earlier == 0 || earlier >= block_start_) return true;
    } else if (((earlier ^ access) & stamp::thread_mask) == 0 ||
               (earlier < last_warp_barrier_ && met_since(earlier, access))) {
      return true;
    }
    return !releases_.empty() && was_handed_over(earlier, access);
  }

 private:
  /// Atomics are numbered in the order in which they ran.
  struct Release {
    Stamp thread = 0;
    Stamp fence = 0;
    Stamp barrier = 0;  ///< The block's last before the fence.
    int64_t atomic = 0;
  };
  struct Progress {
    std::optional<Release> fenced;  ///< It awaits an atomic.
    int64_t last_atomic = 0;
    int64_t acquired = 0;  ///< It has seen the releases up to this atomic.
  };

  bool met_since(Stamp earlier, Stamp access) const;
  bool was_handed_over(Stamp earlier, Stamp access) const;

  int lanes_;
  int threads_;
  Stamp now_ = 0;
  Stamp block_start_ = 0;
  Stamp barrier_ = 0;
  Stamp last_warp_barrier_ = 0;
  std::vector<Stamp> block_starts_;
  std::vector<Stamp> meetings_;  ///< For each thread and each lane of its warp, their last warp barrier.
  int64_t atomics_ = 0;
  int64_t acquired_by_any_ = 0;
  int64_t acquired_by_all_ = 0;
  std::vector<Progress> progress_;              ///< By thread of the running block.
  std::vector<std::vector<Release>> releases_;  ///< By block.
};

/// The accesses that one launch has made to one allocation, or to shared memory. Each page keeps a record for
/// units of the smallest size in which it has been accessed.
class AccessHistory {
 public:
  explicit AccessHistory(int64_t bytes = 0) : pages_((bytes >> page_bits) + 1) {}

  /// Records an aligned access. Returns an earlier one that it races with, or zero.
  template <bool is_shared>
  Stamp record(int64_t offset, int size_bits, Stamp access, const Ordering& ordering) {
    Page& page = pages_[offset >> page_bits];
    if (size_bits < page.unit_bits) refine(page, size_bits);
    Unit* unit = &page.units[(offset & low_bits(page_bits)) >> page.unit_bits];
    for (const Unit* end = unit + (1 << (size_bits - page.unit_bits)); unit != end; ++unit) {
      if (const Stamp rival = update<is_shared>(*unit, access, ordering)) return rival;
    }
    return 0;
  }

 private:
  static constexpr int page_bits = 10;

  /// Two unordered readers stand for any number: a writer can be only one of them.
  struct Unit {
    Stamp writer = 0;
    Stamp reader = 0;
    Stamp other_reader = 0;
  };
  struct Page {
    int unit_bits = page_bits;
    std::vector<Unit> units;
  };

  static void refine(Page& page, int unit_bits);

  template <bool is_shared>
  static Stamp update(Unit& unit, Stamp access, const Ordering& ordering) {
    const auto races = [&](Stamp earlier) {
      return !ordering.precedes<is_shared>(earlier, access) && (earlier & access & stamp::atomic) == 0;
    };
    if (races(unit.writer)) return unit.writer;
    if ((access & stamp::write) != 0) {
      if (races(unit.reader)) return unit.reader;
      if (races(unit.other_reader)) return unit.other_reader;
      // Of unordered atomic writes the first is kept, and the others are remembered as readers.
      if (ordering.precedes<is_shared>(unit.writer, access)) {
        unit.writer = access;
        return 0;
      }
    }
    (ordering.precedes<is_shared>(unit.reader, access) ? unit.reader : unit.other_reader) = access;
    return 0;
  }

  std::vector<Page> pages_;
};

}  // namespace heddle::emulator
