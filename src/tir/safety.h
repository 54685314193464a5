#pragma once

#include <functional>

#include "tir/stmt.h"

/// Passes that make any procedure safe to run, whoever wrote it.
namespace heddle::tir {

/// Throws if all the iterations of a parallel loop store to one element. Other races depend on indices or
/// data.
void refuse_certain_races(Func func);

/// Gives every buffer a new shape, and rewrites each expression to go with them.
void resize_buffers(Func& func, const std::function<Shape(const Buffer&)>& shape_of,
                    const std::function<Expr(const Expr&)>& rewrite);
/// Replaces the symbolic extents by these sizes. Throws if a buffer's size is then negative or too large.
Func with_sizes(Func func, const std::vector<int64_t>& sizes);

/// Checks at run time every index that is not provably in range. The shapes must be constant.
Func with_checked_indices(Func func);

/// Starts every output, temporary and allocation as zeros, unless it is provably overwritten before any read.
/// No output may also be an input.
Func with_zeroed_buffers(Func func);

}  // namespace heddle::tir
