#include "topi/normalization.h"

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/movement.h"
#include "topi/reduction.h"

namespace heddle::topi {
namespace {

Tensor below_peak(const Tensor& x, const Ints& axes) {
  require_float(x);
  const Tensor wide = widen(x);
  return wide - max(wide, axes, Dims::keep);
}

Tensor inverse_root(const Tensor& x, double epsilon) {
  return map_float("inverse_root", x, [&](const Expr& element) { return 1 / sqrt(element + epsilon); });
}

Tensor scale_and_shift(const Tensor& x, const Tensor& scale, const OptionalTensor& bias) {
  require_broadcasts_to(scale, x.shape());
  if (bias) require_broadcasts_to(*bias, x.shape());
  const Tensor product = x * cast(x.dtype(), scale);
  return bias ? product + cast(x.dtype(), *bias) : product;
}

Tensor scale_and_shift_channels(DType dtype, const Tensor& x, const Tensor& scale, const Tensor& bias,
                                int axis = 1) {
  return compute("affine", x.shape(), [&](const Indices& i) {
    const auto channel = [&](const Tensor& vector) {
      return cast(x.dtype(), channel_load(vector, x, axis, i));
    };
    return cast(dtype, x(i) * channel(scale) + channel(bias));
  });
}

}  // namespace

Tensor softmax(const Tensor& x, const Ints& axes) {
  const Tensor exps = exp(below_peak(x, axes));
  const Tensor factor =
      map("reciprocal", sum(exps, axes, Dims::keep), [](const Expr& total) { return 1 / total; });
  return cast(x.dtype(), exps * factor);
}

Tensor masked_softmax(const Tensor& x, const Ints& axes) {
  require_float(x);
  const Tensor wide = widen(x);
  const Tensor shift = map("shift", max(wide, axes, Dims::keep), [](const Expr& peak) {
    return select(eq(peak, tir::lowest(peak->dtype)), 0, peak);
  });
  const Tensor exps = exp(wide - shift);
  const Tensor factor = map("reciprocal", sum(exps, axes, Dims::keep),
                            [](const Expr& total) { return select(eq(total, 0), 0, 1 / total); });
  return cast(x.dtype(), exps * factor);
}

Tensor log_sum_exp_of_gaps(const Tensor& gaps, const Ints& axes) {
  // Each peak adds exactly 1 to the sum. Counting them apart keeps the log of a probability near 1 accurate.
  const Tensor peaks = map("peak", gaps, [](const Expr& gap) { return cast(gap->dtype, eq(gap, 0)); });
  const Tensor others = map("exp", gaps, [](const Expr& gap) { return select(eq(gap, 0), 0, exp(gap)); });
  return map("log", sum(peaks, axes, Dims::keep), sum(others, axes, Dims::keep),
             [](const Expr& count, const Expr& rest) { return apply(tir::Op::log1p, {count - 1 + rest}); });
}

Tensor log_softmax(const Tensor& x, const Ints& axes) {
  const Tensor shifted = below_peak(x, axes);
  return cast(x.dtype(), shifted - log_sum_exp_of_gaps(shifted, axes));
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  const int along = resolve_axis(axis, x);
  if (is_empty(x.shape())) return x;
  const Tensor peak = arg_extreme(x, along, Dims::keep, Extreme::greatest, Tie::first);
  return compute("hardmax", x.shape(),
                 [&](const Indices& i) { return cast(x.dtype(), eq(i[along], broadcast_load(peak, i))); });
}

Standardized standardize(const Tensor& x, const Ints& axes, double epsilon) {
  require_float(x);
  const Tensor wide = widen(x);
  const Tensor centre = mean(wide, axes, Dims::keep);
  const Tensor centred = wide - centre;
  const Tensor variance = mean(square(centred), axes, Dims::keep);
  const Tensor factor = inverse_root(variance, epsilon);
  return {centred * factor, centre, variance, factor};
}

Standardized layer_norm(const Tensor& x, const Tensor& scale, const OptionalTensor& bias, int64_t first_axis,
                        double epsilon) {
  Standardized parts = standardize(x, axis_range(resolve_axis(first_axis, x), x.rank()), epsilon);
  parts.result = cast(x.dtype(), scale_and_shift(parts.result, scale, bias));
  return parts;
}

Tensor rms_norm(const Tensor& x, const Tensor& scale, int64_t first_axis, double epsilon) {
  require_float(x);
  const Tensor wide = widen(x);
  const Tensor mean_square =
      mean(square(wide), axis_range(resolve_axis(first_axis, x), x.rank()), Dims::keep);
  return cast(scale.dtype(), scale_and_shift(wide * inverse_root(mean_square, epsilon), scale, std::nullopt));
}

Tensor instance_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, double epsilon) {
  require_rank_at_least(x, 2);
  return scale_and_shift_channels(x.dtype(), standardize(x, axis_range(2, x.rank()), epsilon).result, scale,
                                  bias);
}

Tensor group_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, int64_t groups, double epsilon) {
  require_rank_at_least(x, 2);
  require_float(x);
  const Expr& channels = x.shape()[1];
  if (groups < 1 || !may_agree(floor_mod(channels, groups), 0))
    fail("cannot divide the channels into {} groups: {}", groups, describe(x));
  const Tensor grouped =
      reshape(x, concatenate({x.shape()[0], groups, floor_div(channels, groups)}, subrange(x.shape(), 2)));
  const Tensor standard = standardize(grouped, axis_range(2, grouped.rank()), epsilon).result;
  return scale_and_shift_channels(x.dtype(), reshape(standard, x.shape()), scale, bias);
}

Tensor batch_norm_factor(const Tensor& scale, const Tensor& variance, double epsilon) {
  require_shape(variance, scale.shape());
  const Tensor wide = widen(scale);
  return wide * inverse_root(cast(wide.dtype(), variance), epsilon);
}

Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                  const Tensor& variance, double epsilon, int64_t feature_axis) {
  const int axis = resolve_axis(feature_axis, x);
  for (const Tensor& operand : {x, scale, bias, mean, variance}) require_float(operand);
  require_shape(scale, {x.shape()[axis]});
  const Tensor centred = compute("centre", x.shape(), [&](const Indices& i) {
    return widen(x(i)) - cast(working_dtype(x.dtype()), channel_load(mean, x, axis, i));
  });
  return scale_and_shift_channels(x.dtype(), centred, batch_norm_factor(scale, variance, epsilon), bias,
                                  axis);
}

Tensor lp_normalize(const Tensor& x, int64_t axis, int64_t p) {
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  require_float(x);
  const Tensor wide = widen(x);
  const Tensor norms = (p == 1 ? l1_norm : l2_norm)(wide, {axis}, Dims::keep);
  return map("normalize", wide, norms, [&](const Expr& element, const Expr& norm) {
    return cast(x.dtype(), select(eq(norm, 0), 0, element / norm));
  });
}

Tensor local_response_norm(const Tensor& x, const LocalResponse& response) {
  require_rank_at_least(x, 2);
  require_float(x);
  if (response.size < 1) fail("size must be positive, not {}", response.size);
  const Tensor wide = widen(x);
  std::vector<Padding> padding(x.rank());
  padding[1] = {(response.size - 1) / 2, response.size / 2};
  const Tensor squares = pad(square(wide), padding, tir::int_constant(wide.dtype(), 0));
  const Axis k = tir::make_axis("k", response.size);
  const Tensor sums = reduce("sum", x.shape(), {k}, tir::sum_of(wide.dtype()),
                             [&](const Indices& i) { return squares(replaced(i, 1, i[1] + k.var)); });
  const double weight = response.alpha / static_cast<double>(response.size);
  return map("normalize", wide, sums, [&](const Expr& element, const Expr& total) {
    return cast(x.dtype(), element / power(total * weight + response.bias, response.beta));
  });
}

}  // namespace heddle::topi
