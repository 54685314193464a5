#include "topi/matmul.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "topi/elementwise.h"

namespace heddle::topi {
namespace {

Axis inner_axis(const Tensor& a, int axis_of_a, const Tensor& b, int axis_of_b) {
  if (!may_agree(a.shape()[axis_of_a], b.shape()[axis_of_b]))
    fail("inner dimensions differ: {}", describe({a, b}));
  return make_axis("k", a.shape()[axis_of_a]);
}

Shape batch_shape(const Tensor& x) { return subrange(x.shape(), 0, std::max(x.rank() - 2, 0)); }

/// Integers are scaled as floats and truncated.
Tensor times(const Tensor& x, double factor) {
  return is_float(x.dtype()) || factor == 1 ? scaled(x, factor)
                                            : cast(x.dtype(), scaled(cast(DType::f64, x), factor));
}

Tensor sum_products(const Tensor& a, const Tensor& b, DType sums) {
  require_rank_at_least(a, 1);
  require_rank_at_least(b, 1);
  const Axis k = inner_axis(a, a.rank() - 1, b, std::max(b.rank() - 2, 0));
  const auto batch = broadcast_shapes(batch_shape(a), batch_shape(b));
  if (!batch) fail("batch dimensions do not broadcast: {}", describe({a, b}));

  Shape shape = *batch;
  if (a.rank() > 1) shape.push_back(a.shape()[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape().back());
  const auto term = [&](const Indices& i) {
    const auto load = [&](const Tensor& x, const Indices& matrix_indices) {
      if (x.rank() == 1) return cast(sums, x(k.var));
      return cast(sums, x(concatenate(broadcast_indices(batch_shape(x), subrange(i, 0, batch->size())),
                                      matrix_indices)));
    };
    const Expr row = a.rank() > 1 ? i[batch->size()] : Expr();
    const Expr column = b.rank() > 1 ? i.back() : Expr();
    return load(a, {row, k.var}) * load(b, {k.var, column});
  };
  return reduce("matmul", shape, {k}, tir::sum_of(sums), term);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  require_same_dtype({a, b});
  return cast(a.dtype(), sum_products(a, b, working_dtype(a.dtype())));
}

Tensor integer_matmul(const Tensor& a, const Tensor& b) {
  require_integer(a);
  require_integer(b);
  return sum_products(a, b, DType::i32);
}

Tensor gemm(const Tensor& a, const Tensor& b, const OptionalTensor& c, const Gemm& options) {
  require_rank_at_least(a, 1);
  require_rank(b, 2);
  require_same_dtype({a, b});
  const int inner_of_a = a.rank() - (options.transpose_a && a.rank() > 1 ? 2 : 1);
  const int inner_of_b = options.transpose_b ? 1 : 0;
  const Axis k = inner_axis(a, inner_of_a, b, inner_of_b);
  const Shape shape = concatenate(without(a.shape(), inner_of_a), without(b.shape(), inner_of_b));
  const Tensor product =
      reduce("matmul", shape, {k}, tir::sum_of(working_dtype(a.dtype())), [&](const Indices& i) {
        return widen(a(inserted(subrange(i, 0, i.size() - 1), inner_of_a, k.var))) *
               widen(b(inserted({i.back()}, inner_of_b, k.var)));
      });
  Tensor result = times(product, options.alpha);
  if (c && options.beta != 0) {
    require_same_dtype({a, *c});
    require_broadcasts_to(*c, shape);
    result = result + times(widen(*c), options.beta);
  }
  return cast(a.dtype(), result);
}

Tensor grouped_matmul(const Tensor& x, const Tensor& weights, const Tensor& choices,
                      const OptionalTensor& bias) {
  require_rank(x, 2);
  require_rank(weights, 3);
  require_rank(choices, 2);
  require_integer(choices);
  require_shape(choices, {x.shape()[0], choices.shape()[1]});
  require_same_dtype({x, weights});
  require_same_dtype({x, bias.value_or(x)});
  if (bias) require_shape(*bias, without(weights.shape(), 1));
  const Axis k = inner_axis(x, 1, weights, 1);
  const Expr& groups = weights.shape()[0];
  const Shape shape = concatenate(choices.shape(), {weights.shape()[2]});
  if (groups == Expr(0) && !is_empty(shape))
    fail("there are no groups to choose from: {}", describe(weights));
  const auto group = [&](const Indices& i) {
    return checked_index(cast(DType::i64, choices(i[0], i[1])), groups);
  };
  const Tensor product =
      reduce("grouped_matmul", shape, {k}, tir::sum_of(working_dtype(x.dtype())),
             [&](const Indices& i) { return widen(x(i[0], k.var)) * widen(weights(group(i), k.var, i[2])); });
  if (!bias) return cast(x.dtype(), product);
  return compute("bias", shape, [&](const Indices& i) {
    return cast(x.dtype(), product(i) + widen((*bias)(group(i), i[2])));
  });
}

}  // namespace heddle::topi
