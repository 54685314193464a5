#pragma once

#include "topi/emitter.h"

namespace heddle::topi {

/// Of each matrix in the last two axes, by Gaussian elimination with partial pivoting, in f64.
Tensor determinant(Emitter& graph, const Tensor& x);

}  // namespace heddle::topi
