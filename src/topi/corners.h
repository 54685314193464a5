#pragma once

#include "topi/tensor.h"

/// A tensor whose size varies is kept in the corner of a larger one that starts at index 0.
namespace heddle::topi {

/// The corner of `x`, with zeros where `shape` is larger. `x` itself if it has that shape.
Tensor padded_to(const Tensor& x, const Shape& shape);
/// The same for a shape that is known to be no larger.
Tensor cropped_to(const Tensor& x, const Shape& shape);

}  // namespace heddle::topi
