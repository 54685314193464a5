#include "topi/elementwise.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/extents.h"
#include "topi/assumptions.h"
#include "topi/functions.h"

namespace heddle::topi {

using tir::Op;

namespace {

/// Such as the last row of a tensor that may be empty.
bool is_at_most_one(const Expr& extent) { return upper_bound(extent) == 1; }

/// An extent that may be more than 1 is never stretched, even in a run where it is 1: that would cost every
/// kernel its fixed strides.
std::optional<Expr> broadcast_extents(const Expr& a, const Expr& b) {
  if (is_one(b)) return a;
  if (is_one(a)) return b;
  if (is_at_most_one(a) != is_at_most_one(b)) {
    const auto [stretched, other] = is_at_most_one(a) ? std::pair(a, b) : std::pair(b, a);
    return may_hold(eq(stretched, 1) || eq(other, 0)) ? std::optional(other) : std::nullopt;
  }
  if (!may_agree(a, b)) return std::nullopt;
  return b.as_int() || b->tree_size < a->tree_size ? b : a;
}

}  // namespace

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Expr& extent = shape[a.size() - b.size() + axis];
    const std::optional<Expr> both = broadcast_extents(extent, b[axis]);
    if (!both) return std::nullopt;
    extent = *both;
  }
  return shape;
}

void require_broadcasts_to(const Tensor& x, const Shape& shape) {
  const auto both = broadcast_shapes(x.shape(), shape);
  if (!both || !may_agree(*both, shape)) fail("cannot broadcast to {}: {}", shape_text(shape), describe(x));
}

Indices broadcast_indices(const Shape& operand, const Indices& i) {
  Indices indices = subrange(i, i.size() - operand.size());
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (is_at_most_one(operand[axis])) indices[axis] = 0;
  }
  return indices;
}

Expr broadcast_load(const Tensor& x, const Indices& i) { return x(broadcast_indices(x.shape(), i)); }

Tensor map_all(const std::string& name, const std::vector<Tensor>& operands,
               const std::function<Expr(const Tuple&)>& function) {
  Shape shape;
  for (const Tensor& operand : operands) {
    const auto both = broadcast_shapes(shape, operand.shape());
    if (!both) fail("shapes do not broadcast: {}", describe(operands));
    shape = *both;
  }
  return compute(name, shape, [&](const Indices& i) {
    return function(map_to_vector(operands, [&](const Tensor& operand) {
      return operand.shape() == shape ? operand(i) : broadcast_load(operand, i);
    }));
  });
}

Tensor map(const std::string& name, const Tensor& x, const UnaryFunction& function) {
  return compute(name, x.shape(), [&](const Indices& i) { return function(x(i)); });
}

Tensor map(const std::string& name, const Tensor& a, const Tensor& b, const BinaryFunction& function) {
  require_same_dtype({a, b});
  return map_all(name, {a, b}, [&](const Tuple& elements) { return function(elements[0], elements[1]); });
}

Tensor map_float(const std::string& name, const Tensor& x, const UnaryFunction& function) {
  require_float(x);
  return map(name, x, [&](const Expr& element) { return cast(x.dtype(), function(widen(element))); });
}

Tensor map_op(Op op, const std::vector<Tensor>& operands) {
  require_same_dtype(operands);
  if (is_float_function(op)) require_float(operands[0]);
  const bool is_bitwise = op >= Op::bit_and && op <= Op::shift_right;
  const bool is_arithmetic = (op >= Op::add && op <= Op::floor_mod) || op == Op::neg || op == Op::abs;
  if ((is_bitwise && is_float(operands[0].dtype())) ||
      (is_arithmetic && operands[0].dtype() == DType::boolean))
    fail("{} cannot take these operands: {}", name_of(op), describe(operands));
  return map_all(std::string(name_of(op)), operands, [&](const Tuple& elements) {
    if (elements.size() == 1) return tir::apply(op, elements);
    Expr result = elements[0];
    for (const Expr& element : subrange(elements, 1)) result = apply(op, {result, element});
    return result;
  });
}

Tensor operator+(const Tensor& a, const Tensor& b) { return map_op(Op::add, {a, b}); }
Tensor operator-(const Tensor& a, const Tensor& b) { return map_op(Op::sub, {a, b}); }
Tensor operator*(const Tensor& a, const Tensor& b) { return map_op(Op::mul, {a, b}); }
Tensor operator/(const Tensor& a, const Tensor& b) { return map_op(Op::div, {a, b}); }
Tensor exp(const Tensor& x) { return map_op(Op::exp, {x}); }
Tensor log(const Tensor& x) { return map_op(Op::log, {x}); }
Tensor sqrt(const Tensor& x) { return map_op(Op::sqrt, {x}); }
Tensor abs(const Tensor& x) { return map_op(Op::abs, {x}); }

Tensor scaled(const Tensor& x, double factor) {
  if (factor == 1) return x;
  return map_float("scale", x, [&](const Expr& element) { return element * factor; });
}

Tensor square(const Tensor& x) {
  return map("square", x, [](const Expr& element) { return element * element; });
}

Tensor cast(DType dtype, const Tensor& x) {
  if (x.dtype() == dtype) return x;
  return map("cast", x, [&](const Expr& element) { return cast(dtype, element); });
}

Tensor widen(const Tensor& x) { return cast(working_dtype(x.dtype()), x); }

Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  require_boolean(condition);
  require_same_dtype({if_true, if_false});
  return map_all("where", {condition, if_true, if_false},
                 [](const Tuple& elements) { return tir::apply(Op::select, elements); });
}

Tensor clip(const Tensor& x, const OptionalTensor& low, const OptionalTensor& high) {
  require_same_dtype({x, low.value_or(x), high.value_or(x)});
  return map("clip", x, [&](const Expr& element) {
    const Expr raised = low ? max(element, only_element(*low)) : element;
    return high ? min(raised, only_element(*high)) : raised;
  });
}

Expr channel_load(const Tensor& vector, const Tensor& x, int axis, const Indices& i) {
  require_shape(vector, {x.shape()[axis]});
  return vector(i[axis]);
}

Tensor add_channel_bias(const Tensor& x, const Tensor& bias) {
  return compute("bias_add", x.shape(),
                 [&](const Indices& i) { return x(i) + cast(x.dtype(), channel_load(bias, x, 1, i)); });
}

}  // namespace heddle::topi
