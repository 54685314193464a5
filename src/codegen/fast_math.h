#pragma once

#include "tir/stmt.h"

namespace heddle::codegen {

/// Replaces these functions on f32 with arithmetic that vectorises. NaN and infinities keep their meaning.
///
/// | function | greatest relative error | and                                        |
/// | exp      | 2e-7                    | results below 2e-38 may be 0               |
/// | expm1    | 6e-7                    |                                            |
/// | erf      | 5e-7                    | within 5e-8 beyond 2; never above 1        |
/// | tanh     | 5e-7                    | exactly -1 or 1 beyond 8.7; never outside  |
void expand_math(tir::Func& func);

}  // namespace heddle::codegen
