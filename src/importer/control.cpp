#include "importer/control.h"

#include "support/containers.h"
#include "topi/movement.h"

namespace heddle::importer {

Tensor stack(Call& call, const Tensors& parts, int64_t axis) {
  return call.combine(map_to_vector(parts, [&](const Tensor& part) { return topi::unsqueeze(part, {axis}); }),
                      [&](const Tensors& run) { return topi::concat(run, axis); });
}

Tensor slice_at(const Tensor& x, int axis, const Expr& index) {
  return compute("slice", topi::without(x.shape(), axis),
                 [&](const tir::Indices& i) { return x(topi::inserted(i, axis, index)); });
}

Tensor padded_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return compute("pad", shape, [&](const tir::Indices& i) {
    Expr is_inside = tir::boolean(!topi::is_empty(x.shape()));
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.shape()[axis] != shape[axis]) is_inside = is_inside && i[axis] < x.shape()[axis];
    }
    return if_then_else(is_inside, x(i), tir::int_constant(x.dtype(), 0));
  });
}

Tensor cropped_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : compute("crop", shape, [&](const tir::Indices& i) { return x(i); });
}

}  // namespace heddle::importer
