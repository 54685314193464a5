#pragma once

#include "tir/barriers.h"

namespace heddle::codegen {

/// What the atomic leaves in an element that held `old`, when it is given `value`.
tir::Expr updated_value(tir::AtomicOp op, const tir::Expr& old, const tir::Expr& value);

/// Turns an atomic into a plain store wherever only one thread can see its target: outside the parallel loops
/// of a CPU kernel, and in a thread's own buffer, for which GPUs have no atomic instructions.
void relax_uncontended_atomics(tir::Func& lowered, bool is_device_code);

}  // namespace heddle::codegen
