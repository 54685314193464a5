#pragma once

#include "tir/expr.h"

/// Numbers that stand in for extents which may be symbolic. For a constant, each is that constant.
namespace heddle::tir {

/// The extent is never more than this, given the declared ranges.
int64_t upper_bound(const Expr& extent);
/// Its value when each symbol has its typical size. With none given, that is the symbol's greatest.
int64_t typical_value(const Expr& extent);

/// Room for a tensor at its largest. Throws if no machine could address that.
int64_t most_bytes(DType dtype, const Shape& shape);
inline int64_t most_bytes(const Buffer& buffer) { return most_bytes(buffer.dtype(), buffer.shape()); }

}  // namespace heddle::tir
