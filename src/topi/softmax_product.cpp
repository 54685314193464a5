#include "topi/softmax_product.h"

#include <limits>
#include <numbers>

#include "tir/analyzer.h"
#include "tir/powers.h"

namespace heddle::topi {
namespace {

/// A peak that is never minus infinity can be taken from any score, in a row with nothing to see too.
tir::Combiner finite_peak(DType dtype) {
  tir::Combiner combiner = tir::max_of(dtype);
  const double floor =
      dtype == DType::f64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  combiner.identity = {tir::float_constant(dtype, floor)};
  return combiner;
}

Expr weight_of(const SoftmaxProduct& operands, const Expr& gap) {
  if (operands.in_base_two && gap->dtype == DType::f32)
    return tir::flushed_power_of_two(gap * (operands.sharpness * std::numbers::log2e));
  return apply(tir::Op::exp, {operands.sharpness == 1 ? gap : gap * operands.sharpness});
}

}  // namespace

Tensor softmax_product(const SoftmaxProduct& operands) {
  const Tensor& queries = operands.queries;
  const Tensor& keys = operands.keys;
  const Tensor& values = operands.values;
  const size_t last = queries.rank() - 1;
  const Axis d = make_axis("d", queries.shape()[last]);
  const Axis k = make_axis("k", keys.shape()[last - 1]);
  const Shape rows = subrange(queries.shape(), 0, last);
  const Shape square = replaced(queries.shape(), last, k.extent);
  const Shape result = replaced(queries.shape(), last, values.shape()[last]);
  const auto row = [&](const Indices& i) { return subrange(i, 0, last); };
  const auto key = [&](const Indices& i) { return inserted(row(i), static_cast<int64_t>(last), k.var); };

  const Tensor products =
      reduce("products", square, {d}, tir::sum_of(working_dtype(queries.dtype())), [&](const Indices& i) {
        const Indices element = replaced(i, last, d.var);
        return widen(queries(element)) * widen(keys(replaced(element, last - 1, i[last])));
      });
  const Tensor scores =
      compute("scores", square, [&](const Indices& i) { return widen(operands.score(products(i), i)); });
  const Tensor peak = reduce("peak", rows, {k}, finite_peak(scores.dtype()),
                             [&](const Indices& i) { return scores(key(i)); });
  const Tensor exps = compute(
      "exps", square, [&](const Indices& i) { return weight_of(operands, scores(i) - peak(row(i))); });
  const Tensor total =
      reduce("total", rows, {k}, tir::sum_of(exps.dtype()), [&](const Indices& i) { return exps(key(i)); });
  const Tensor weights =
      compute("weights", square, [&](const Indices& i) { return cast(values.dtype(), exps(i)); });
  const Tensor sums = reduce(
      "sums", result, {k}, tir::sum_of(working_dtype(values.dtype())),
      [&](const Indices& i) { return widen(weights(key(i))) * widen(values(replaced(i, last - 1, k.var))); });
  return compute("ratio", result, [&](const Indices& i) {
    const Expr divisor = cast(sums.dtype(), total(row(i)));
    const bool forgives = operands.empty_rows_are_zero || operands.nan_weights_are_zero;
    const Expr is_empty = forgives ? eq(divisor, 0) : tir::simplify(eq(k.extent, 0));
    const Expr ratio = sums(i) * select(is_empty, 0, 1 / divisor);
    return operands.nan_weights_are_zero ? select(ne(divisor, divisor), 0, ratio) : ratio;
  });
}

}  // namespace heddle::topi
