#include "topi/pooling.h"

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/reduction.h"

namespace heddle::topi {
namespace {

Shape pooled_shape(const Tensor& x, const SlidingWindow& sliding) {
  return concatenate(subrange(x.shape(), 0, 2), sliding.positions());
}

/// In the working type. Padding is the combiner's identity.
Tensor pool(const std::string& name, const Tensor& x, const Window& window, Rounding rounding,
            const tir::Combiner& combiner) {
  const SlidingWindow sliding(x, window, cast(x.dtype(), combiner.identity[0]), rounding);
  return reduce(name, pooled_shape(x, sliding), sliding.taps(), combiner,
                [&](const Indices& i) { return widen(sliding.load(i[0], i[1], subrange(i, 2))); });
}

Tensor sum_pool(const Tensor& x, const Window& window, Rounding rounding) {
  require_float(x);
  return pool("sum_pool", x, window, rounding, tir::sum_of(working_dtype(x.dtype())));
}

Expr counted_taps(const WindowAxis& axis, const Expr& extent, const Expr& position, Divisor divisor) {
  const bool counts_padding = divisor == Divisor::with_padding;
  const Expr start = position * axis.stride - axis.pad_begin;
  const Expr first = counts_padding ? 0 : max(ceil_div(-start, axis.dilation), 0);
  const Expr end = counts_padding ? extent + axis.pad_end : extent;
  return min(ceil_div(end - start, axis.dilation), axis.size) - first;
}

}  // namespace

Tensor max_pool(const Tensor& x, const Window& window, Rounding rounding) {
  return cast(x.dtype(), pool("max_pool", x, window, rounding, tir::max_of(working_dtype(x.dtype()))));
}

Tensor max_pool_positions(const Tensor& x, const Window& window, Rounding rounding, StorageOrder order) {
  const SlidingWindow sliding(x, window, tir::lowest(x.dtype()), rounding);
  const Shape plane = subrange(x.shape(), 2);
  const tir::Combiner first_greatest =
      extreme_with_position(working_dtype(x.dtype()), Extreme::greatest, Tie::first);
  const auto terms = [&](const Indices& i) {
    const Indices source = sliding.source(subrange(i, 2));
    Expr is_inside = tir::boolean(true);
    for (size_t axis = 0; axis < plane.size(); ++axis)
      is_inside = is_inside && source[axis] >= 0 && source[axis] < plane[axis];
    return Tuple{widen(sliding.load(i[0], i[1], subrange(i, 2))),
                 select(is_inside, flatten_indices(source, plane), first_greatest.identity[1])};
  };
  const Tensor in_plane =
      reduce_tuple("argmax_pool", pooled_shape(x, sliding), sliding.taps(), first_greatest, terms)[1];
  return compute("position", in_plane.shape(), [&](const Indices& i) {
    Expr offset = in_plane(i);
    if (order == StorageOrder::column_major) {
      const Indices source = unflatten_index(offset, plane);
      offset = tir::flatten_indices({source.rbegin(), source.rend()}, {plane.rbegin(), plane.rend()});
    }
    return (i[0] * x.shape()[1] + i[1]) * element_count(plane) + offset;
  });
}

Tensor average_pool(const Tensor& x, const Window& window, Rounding rounding, Divisor divisor) {
  const Tensor sums = sum_pool(x, window, rounding);
  return compute("average_pool", sums.shape(), [&](const Indices& i) {
    tir::Analyzer known;
    Expr count = 1;
    for (size_t k = 0; k < window.size(); ++k) {
      known.bind(i[2 + k], sums.shape()[2 + k]);
      count = count * counted_taps(window[k], x.shape()[2 + k], i[2 + k], divisor);
    }
    return cast(x.dtype(), sums(i) / cast(sums.dtype(), known.simplify(count)));
  });
}

Tensor lp_pool(const Tensor& x, const Window& window, Rounding rounding, int64_t p) {
  if (p < 1) fail("p must be positive, not {}", p);
  const Tensor powers = map_float("power", widen(x), [&](const Expr& v) { return power(abs(v), p); });
  return map("root", sum_pool(powers, window, rounding), [&](const Expr& total) {
    // The choice makes the derivative of a window of zeros 0 rather than NaN.
    return cast(x.dtype(), select(eq(total, 0), 0, power(total, 1.0 / static_cast<double>(p))));
  });
}

}  // namespace heddle::topi
