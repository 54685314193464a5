#include "topi/creation.h"

#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/assumptions.h"
#include "topi/functions.h"

namespace heddle::topi {

Expr step_count(const Expr& start, const Expr& limit, const Expr& step) {
  if (is_index(step) ? !may_hold(ne(step, 0)) : eq(step, 0).as_int() == 1) fail("the step is 0");
  if (is_float(step->dtype)) {
    const Expr steps = (cast(DType::f64, limit) - cast(DType::f64, start)) / cast(DType::f64, step);
    return max(cast(DType::i64, ceil(steps)), 0);
  }
  if (int64_t span = 0;
      start.as_int() && limit.as_int() &&
      (__builtin_sub_overflow(start.int_value(), limit.int_value(), &span) || span == INT64_MIN))
    fail("the distance from {} to {} does not fit 64 bits", start.int_value(), limit.int_value());
  return simplify(
      max(-floor_div(cast(DType::i64, start) - cast(DType::i64, limit), cast(DType::i64, step)), 0));
}

Tensor full(const Shape& shape, const Expr& value) {
  for (const Expr& extent : simplified(shape)) {
    if (!may_hold(extent >= 0)) fail("shape {} has a negative extent", shape_text(shape));
  }
  return compute("full", simplified(shape), [&](const Indices&) { return value; });
}

Tensor vector_of(const std::vector<Expr>& elements) {
  return tir::compute("vector", {std::ssize(elements)}, [&](const Indices& i) {
    Expr element = elements.empty() ? 0 : elements.back();
    for (int64_t k = std::ssize(elements) - 2; k >= 0; --k)
      element = select(eq(i[0], k), elements[k], element);
    return element;
  });
}

Tensor arange(const Expr& start, const Expr& step, const Expr& count) {
  return tir::compute("arange", {count}, [&](const Indices& i) {
    return cast(start->dtype, widen(start) + cast(working_dtype(start->dtype), i[0]) * widen(step));
  });
}

Tensor eye(DType dtype, const Shape& shape, int64_t offset) {
  return compute("eye", shape, [&](const Indices& i) { return cast(dtype, eq(i[1] - i[0], offset)); });
}

Tensor triangle(const Tensor& x, Triangle side, const Expr& offset) {
  require_rank_at_least(x, 2);
  return compute("triangle", x.shape(), [&](const Indices& i) {
    const Expr diagonal = i.back() - i[i.size() - 2];
    return select(side == Triangle::upper ? diagonal >= offset : diagonal <= offset, x(i), 0);
  });
}

Tensor one_hot(const Tensor& indices, const Expr& depth, const Tensor& values, int64_t axis) {
  require_shape(values, {2});
  if (!may_hold(depth >= 1)) fail("the depth must be positive");
  const int along = resolve_axis(axis, indices.rank() + 1);
  return compute("one_hot", inserted(indices.shape(), along, depth), [&](const Indices& i) {
    const Expr index = cast(DType::i64, indices(without(i, along)));
    return select(eq(select(index < 0, index + depth, index), i[along]), values(1), values(0));
  });
}

}  // namespace heddle::topi
