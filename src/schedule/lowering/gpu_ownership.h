#pragma once

#include "support/containers.h"
#include "tir/region.h"

/// Which threads touch which elements of a temporary, and so whether it must be shared.
namespace heddle::schedule {

/// A load from the temporary, or a store to it.
struct Use {
  tir::Indices indices;
  std::vector<tir::For*> loops;
  bool writes = false;
  bool overwrites = false;               ///< Every iteration sets it here, without reading it.
  tir::Expr guard = tir::boolean(true);  ///< It happens only where this holds.
};

inline std::vector<tir::Axis> to_axes(std::span<tir::For* const> loops) {
  return map_to_vector(loops, [](const tir::For* loop) { return tir::Axis{loop->var, loop->extent}; });
}

/// A digit of the thread's index that every access has as `index // run % lanes` on one axis.
struct Owner {
  size_t axis;
  int64_t run;
  int64_t lanes;
};

/// Whether the indices on which all the accesses agree tell every thread from every other.
bool each_thread_keeps_to_itself(const std::vector<tir::Access>& accesses, const tir::Axis& thread);
/// The digits that share out the writes, longest runs first, if each thread then reads only what it wrote.
/// Loops before `depth` are outside the buffer's life.
std::optional<std::vector<Owner>> owners_of(const tir::Region& region, const std::vector<Use>& uses,
                                            size_t depth);

/// A thread loop that was grown to the size of the block touches no more than it did before.
void drop_idle_threads(tir::Access& access, const tir::Expr& guard, const tir::Var& thread);
/// Likewise where threads share out some work in turns, and a guard stops the last turn short.
void drop_idle_turns(tir::Access& access, const tir::Expr& guard);

}  // namespace heddle::schedule
