#include "emulator/races.h"

#include <algorithm>

namespace heddle::emulator {

void Ordering::pass_barrier() {
  barrier_ = now_ += stamp::tick;
  acquired_by_all_ = acquired_by_any_;
}

void Ordering::start_block() {
  std::ranges::fill(progress_, Progress{});
  acquired_by_any_ = 0;
  pass_barrier();
  block_start_ = now_;
  block_starts_.push_back(now_);
}

void Ordering::pass_warp_barrier(int first_thread, LaneMask lanes) {
  meetings_.resize(static_cast<size_t>(threads_) * lanes_);
  last_warp_barrier_ = now_ += stamp::tick;
  for_each_lane(lanes, [&](int lane) {
    for_each_lane(lanes, [&](int other) { meetings_[(first_thread + lane) * lanes_ + other] = now_; });
  });
}

void Ordering::pass_fence(int first_thread, LaneMask lanes) {
  now_ += stamp::tick;
  for_each_lane(lanes, [&](int lane) {
    Progress& progress = progress_[first_thread + lane];
    progress.fenced = {static_cast<Stamp>(first_thread + lane), now_, barrier_};
    progress.acquired = progress.last_atomic;
    acquired_by_any_ = std::max(acquired_by_any_, progress.acquired);
  });
}

void Ordering::pass_atomic(int thread) {
  Progress& progress = progress_[thread];
  progress.last_atomic = ++atomics_;
  if (!progress.fenced) return;
  progress.fenced->atomic = atomics_;
  releases_.resize(block_starts_.size());
  releases_.back().push_back(*progress.fenced);
  progress.fenced.reset();
}

bool Ordering::was_handed_over(Stamp earlier, Stamp access) const {
  const int64_t acquired = std::max(acquired_by_all_, progress_[access & stamp::thread_mask].acquired);
  const int64_t block = block_of(earlier);
  return block < std::ssize(releases_) &&
         std::ranges::any_of(
             releases_[block],
             [&](const Release& release) {
               const bool is_own = release.thread == (earlier & stamp::thread_mask);
               return release.atomic <= acquired && earlier < (is_own ? release.fence : release.barrier);
             });
}

int64_t Ordering::block_of(Stamp access) const {
  return std::ranges::upper_bound(block_starts_, access) - block_starts_.begin() - 1;
}

bool Ordering::met_since(Stamp earlier, Stamp access) const {
  const Stamp thread = access & stamp::thread_mask;
  const Stamp other = earlier & stamp::thread_mask;
  return thread / lanes_ == other / lanes_ && earlier < meetings_[thread * lanes_ + other % lanes_];
}

void AccessHistory::refine(Page& page, int unit_bits) {
  std::vector<Unit> units(size_t{1} << (page_bits - unit_bits));
  if (!page.units.empty()) {
    for (size_t i = 0; i < units.size(); ++i) units[i] = page.units[i >> (page.unit_bits - unit_bits)];
  }
  page = {unit_bits, std::move(units)};
}

}  // namespace heddle::emulator
