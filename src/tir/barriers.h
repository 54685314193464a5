#pragma once

#include "tir/stmt.h"

namespace heddle::tir {

/// Whether the loop's iterations may run at once, and a barrier inside it waits for all of them.
inline bool meets_at_barriers(LoopKind kind) {
  return kind == LoopKind::parallel || kind == LoopKind::thread_y || kind == LoopKind::thread_x;
}

/// Whether earlier accesses must be visible before the atomic is, and whether later ones must wait for it.
inline bool releases(MemoryOrder order) { return order >= MemoryOrder::release; }
inline bool acquires(MemoryOrder order) {
  return order != MemoryOrder::relaxed && order != MemoryOrder::release;
}

/// Whether the statement holds a barrier that loops around it meet at. None reaches beyond its GPU block.
bool has_barrier(const Stmt& stmt);

/// What barriers mean: each loop that meets at one becomes a loop for the part before it and a loop for the
/// part after, and an allocation that spans it gains an axis for the loop. The result has no barrier. Throws
/// if some iterations could reach a barrier that others do not.
Func split_at_barriers(Func func);

}  // namespace heddle::tir
