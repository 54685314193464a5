#pragma once

#include "topi/tensor.h"

/// Softmax and the norms, as chains of reductions and maps. Variances take two passes, so a large mean costs
/// no accuracy.
namespace heddle::topi {

Tensor softmax(const Tensor& x, const Ints& axes);
/// Gives zeros for a row that is all minus infinity, where `softmax` gives NaN.
Tensor masked_softmax(const Tensor& x, const Ints& axes);
Tensor log_softmax(const Tensor& x, const Ints& axes);
/// For elements whose greatest along `axes` is 0. Those axes stay, with extent 1.
Tensor log_sum_exp_of_gaps(const Tensor& gaps, const Ints& axes);
/// 1 at the first greatest element along `axis`, and 0 elsewhere.
Tensor hardmax(const Tensor& x, int64_t axis);

/// All in the working type. The statistics keep the reduced axes, with extent 1.
struct Standardized {
  Tensor result;
  Tensor mean;
  Tensor variance;
  Tensor inverse_deviation;
};
Standardized standardize(const Tensor& x, const Ints& axes, double epsilon);

/// Over the axes from `first_axis` on. `scale` and `bias` broadcast.
Standardized layer_norm(const Tensor& x, const Tensor& scale, const OptionalTensor& bias, int64_t first_axis,
                        double epsilon);
Tensor rms_norm(const Tensor& x, const Tensor& scale, int64_t first_axis, double epsilon);

/// In these, `x` is [batch, channels, spatial...] and the other operands have one element for each channel.
Tensor instance_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, double epsilon);
Tensor group_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, int64_t groups, double epsilon);
Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                  const Tensor& variance, double epsilon, int64_t feature_axis = 1);
/// What `batch_norm` multiplies each channel by, in the working type.
Tensor batch_norm_factor(const Tensor& scale, const Tensor& variance, double epsilon);

/// Divides by the L1 or L2 norm along `axis`. Where that is 0, so is the result.
Tensor lp_normalize(const Tensor& x, int64_t axis, int64_t p);

struct LocalResponse {
  int64_t size = 1;
  double alpha = 0;
  double beta = 0;
  double bias = 1;
};
Tensor local_response_norm(const Tensor& x, const LocalResponse& response);

}  // namespace heddle::topi
