#include "topi/scan.h"

#include <numbers>

#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "topi/elementwise.h"
#include "topi/functions.h"

namespace heddle::topi {
namespace {

constexpr int64_t block = 16;
/// Up to this length, one quadratic step costs less than three linear ones.
constexpr int64_t longest_direct_scan = 64;

/// Each element merges all those up to it.
Tensor direct_scan(const Tensor& x, int axis, const tir::Combiner& combiner) {
  const Axis k = make_axis("k", x.shape()[axis]);
  return reduce("scan", x.shape(), {k}, combiner, [&](const Indices& i) {
    return select(k.var <= i[axis], x(replaced(i, axis, k.var)), combiner.identity[0]);
  });
}

Tensor in_blocks(const Tensor& x, int axis, const Expr& fill) {
  const Expr& extent = x.shape()[axis];
  const Shape shape = inserted(replaced(x.shape(), axis, block), axis, simplify(ceil_div(extent, block)));
  return compute("blocks", shape, [&](const Indices& i) {
    const Expr position = i[axis] * block + i[axis + 1];
    return if_then_else(position < extent, x(replaced(without(i, axis), axis, position)), fill);
  });
}

Tensor shifted(const Tensor& x, int axis, const Expr& first) {
  return compute("shift", x.shape(), [&](const Indices& i) {
    return if_then_else(i[axis] > 0, x(replaced(i, axis, i[axis] - 1)), first);
  });
}

/// The axis has at most `longest` elements.
Tensor inclusive_scan(Emitter& graph, const Tensor& x, int axis, int64_t longest,
                      const tir::Combiner& combiner) {
  if (longest <= longest_direct_scan) return direct_scan(x, axis, combiner);
  const Expr& nothing = combiner.identity[0];
  const Tensor within = graph.emit("scan", direct_scan(in_blocks(x, axis, nothing), axis + 1, combiner));
  const Tensor totals = compute("totals", without(within.shape(), axis + 1),
                                [&](const Indices& i) { return within(inserted(i, axis + 1, block - 1)); });
  const Tensor before = graph.emit("scan", inclusive_scan(graph, shifted(totals, axis, nothing), axis,
                                                          heddle::ceil_div(longest, block), combiner));
  return compute("carry", x.shape(), [&](const Indices& i) {
    const Indices own_block = replaced(i, axis, floor_div(i[axis], block));
    return combiner({before(own_block)},
                    {within(inserted(own_block, axis + 1, floor_mod(i[axis], block)))})[0];
  });
}

Tensor cumulative(Emitter& graph, const Tensor& x, int64_t axis, Scan scan, const tir::Combiner& combiner) {
  const int along = resolve_axis(axis, x);
  if (is_empty(x.shape())) return x;
  Tensor terms = widen(scan.reverse ? reversed(x, along) : x);
  if (scan.exclusive) terms = shifted(terms, along, combiner.identity[0]);
  const Tensor totals = inclusive_scan(graph, terms, along, tir::upper_bound(x.shape()[along]), combiner);
  return cast(x.dtype(), scan.reverse ? reversed(totals, along) : totals);
}

Tuple log_add_exp(const Tuple& a, const Tuple& b) {
  // The difference of equal infinities would be NaN.
  const Expr gain =
      select(eq(a[0], b[0]), std::numbers::ln2, apply(tir::Op::log1p, {exp(-abs(a[0] - b[0]))}));
  return {max(a[0], b[0]) + gain};
}

}  // namespace

Tensor reversed(const Tensor& x, int axis) {
  return compute("reverse", x.shape(),
                 [&](const Indices& i) { return x(replaced(i, axis, x.shape()[axis] - 1 - i[axis])); });
}

Tensor cumulative_sum(Emitter& graph, const Tensor& x, int64_t axis, Scan scan) {
  return cumulative(graph, x, axis, scan, tir::sum_of(working_dtype(x.dtype())));
}

Tensor cumulative_product(Emitter& graph, const Tensor& x, int64_t axis, Scan scan) {
  return cumulative(graph, x, axis, scan, tir::product_of(working_dtype(x.dtype())));
}

Tensor cumulative_log_sum_exp(Emitter& graph, const Tensor& x, int64_t axis) {
  require_float(x);
  return cumulative(graph, x, axis, {},
                    tir::make_combiner({tir::lowest(working_dtype(x.dtype()))}, log_add_exp));
}

}  // namespace heddle::topi
