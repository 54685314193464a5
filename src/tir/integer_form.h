#pragma once

#include "tir/expr.h"

namespace heddle::tir {

/// Simplifies arithmetic on symbolic extents that has passed through floats or narrow integers, by saying it
/// in index math: `i64(ceil(f32(n) / 4.0))` becomes `(n + 3) // 4`. The type stays, and so does the value
/// over the declared ranges. A part that rounding or overflow could change is left as it is.
Expr integer_form(const Expr& expr);

}  // namespace heddle::tir
