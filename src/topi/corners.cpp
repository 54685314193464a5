#include "topi/corners.h"

namespace heddle::topi {

Tensor padded_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return compute("pad", shape, [&](const Indices& i) {
    const Expr zero = tir::int_constant(x.dtype(), 0);
    Expr is_inside = tir::boolean(true);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.shape()[axis] != shape[axis]) is_inside = is_inside && i[axis] < x.shape()[axis];
    }
    return is_empty(x.shape()) ? zero : if_then_else(is_inside, x(i), zero);
  });
}

Tensor cropped_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape || is_empty(x.shape())) return padded_to(x, shape);
  return compute("crop", shape, [&](const Indices& i) { return x(i); });
}

}  // namespace heddle::topi
