#pragma once

#include "tir/stmt.h"

namespace heddle::tir {

/// Runs a function at any stage of scheduling or lowering, one element at a time. This defines what the IR
/// means. Throws on an access out of bounds, a read of an element that was never written, or an output left
/// unwritten. `dims` are the values of the function's symbolic extents. Every loop runs in order, whatever
/// its kind, and barriers mean what `split_at_barriers` says. An output that is also an input starts as a
/// copy of it.
std::vector<Array> interpret(const Func& func, const std::vector<Array>& inputs,
                             const std::vector<int64_t>& dims = {});

/// The value of an expression that has no loads.
Scalar interpret(const Expr& expr, const std::vector<Var>& vars, const std::vector<Scalar>& values);

}  // namespace heddle::tir
