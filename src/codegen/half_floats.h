#pragma once

#include "tir/stmt.h"

namespace heddle::codegen {

/// Rewrites a lowered function for a machine with no 16-bit float arithmetic: such values are stored as u16,
/// and are computed in f32 and rounded after each operation. Conversions are integer arithmetic, except
/// for the types in `native`, whose casts to and from f32 remain. Rounding to TF32 becomes
/// integer arithmetic too.
void emulate_half_floats(tir::Func& func, const std::vector<DType>& native = {});

}  // namespace heddle::codegen
