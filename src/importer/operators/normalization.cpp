#include "topi/normalization.h"

#include "importer/operators.h"
#include "relay/passes.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/movement.h"
#include "topi/reduction.h"

namespace heddle::importer {
namespace {

double epsilon(Call& call) { return call.real("epsilon", 1e-5); }

/// The type that statistics are to be computed in, at least.
DType stash_type(Call& call) {
  const DType dtype = dtype_of_onnx(call.integer("stash_type", 1));
  if (!is_float(dtype)) fail("stash_type must be a float type, not {}", name_of(dtype));
  return dtype;
}

/// The first input, widened if the node asks for statistics in f64.
Tensor stashed_input(Call& call) {
  topi::require_float(call.input(0));
  return stash_type(call) == DType::f64 ? topi::cast(DType::f64, call.input(0)) : call.input(0);
}

/// Before opset 13, these operators take the axes from `axis` on as one.
Ints softmax_axes(Call& call) {
  const Tensor x = call.input(0);
  if (call.opset() >= 13) return {call.integer("axis", -1)};
  return topi::axis_range(topi::resolve_axis(call.integer("axis", 1), x), x.rank());
}

Results hardmax(Call& call) {
  const Tensor x = call.input(0);
  const Ints axes = softmax_axes(call);
  if (axes.size() == 1) return topi::hardmax(x, axes[0]);
  return topi::reshape(topi::hardmax(topi::flatten(x, axes[0]), 1), x.shape());
}

Results layer_norm(Call& call) {
  const topi::Standardized parts = topi::layer_norm(
      stashed_input(call), call.input(1), call.optional_input(2), call.integer("axis", -1), epsilon(call));
  return {topi::cast(call.input(0).dtype(), parts.result), topi::cast(stash_type(call), parts.mean),
          topi::cast(stash_type(call), parts.inverse_deviation)};
}

Results rms_norm(Call& call) {
  return topi::rms_norm(stashed_input(call), call.input(1), call.integer("axis", -1), epsilon(call));
}

Results instance_norm(Call& call) {
  return topi::instance_norm(call.input(0), call.input(1), call.input(2), epsilon(call));
}

Results group_norm(Call& call) {
  const Tensor x = call.opset() >= 21 ? stashed_input(call) : call.input(0);
  const auto groups = call.required<int64_t>("num_groups");
  topi::require_rank_at_least(x, 2);
  // Before opset 21, the scale and the bias have one element for each group.
  const auto per_channel = [&](const Tensor& vector) {
    if (call.opset() >= 21) return vector;
    topi::require_shape(vector, {groups});
    const Expr& channels = x.shape()[1];
    return tir::compute("per_channel", {channels}, [&](const tir::Indices& i) {
      return vector(floor_div(i[0], floor_div(channels, groups)));
    });
  };
  return topi::cast(
      call.input(0).dtype(),
      topi::group_norm(x, per_channel(call.input(1)), per_channel(call.input(2)), groups, epsilon(call)));
}

/// Normalises by the batch's own statistics, and moves the running ones towards them.
Results training_batch_norm(Call& call) {
  const Tensor x = call.input(0);
  topi::require_rank_at_least(x, 2);
  const topi::Standardized parts = topi::standardize(x, concatenate({0}, topi::axis_range(2, x.rank())), 0);
  const Tensor mean = call.emit("mean", topi::reshape(parts.mean, {x.shape()[1]}));
  const Tensor variance = call.emit("variance", topi::reshape(parts.variance, {x.shape()[1]}));
  const double momentum = call.real("momentum", 0.9);
  const auto updated = [&](const Tensor& running, const Tensor& current) {
    topi::require_shape(running, current.shape());
    const auto mix = [&](const Expr& old, const Expr& now) { return old * momentum + now * (1 - momentum); };
    // A training step looks for this node, even if the model does not name its result.
    return call.emit("running_statistic",
                     topi::map("update", running, topi::cast(running.dtype(), current), mix));
  };
  return {topi::batch_norm(x, call.input(1), call.input(2), mean, variance, epsilon(call)),
          updated(call.input(3), mean), updated(call.input(4), variance)};
}

/// With statistics for each element of a sample, rather than for each channel.
Results positional_batch_norm(Call& call) {
  const Tensor x = call.input(0);
  topi::require_rank_at_least(x, 2);
  const auto row = [&](size_t input) {
    return topi::reshape(call.input(input), {element_count(call.input(input).shape())});
  };
  return topi::reshape(topi::batch_norm(topi::flatten(x, 1), row(1), row(2), row(3), row(4), epsilon(call)),
                       x.shape());
}

Results batch_norm(Call& call) {
  if (call.opset() >= 14 && call.flag("training_mode")) return training_batch_norm(call);
  call.ignore("momentum");
  if (call.opset() < 9 && !call.flag("spatial", true)) return positional_batch_norm(call);
  call.annotate(relay::attribute::batch_norm_epsilon, epsilon(call));
  return topi::batch_norm(call.input(0), call.input(1), call.input(2), call.input(3), call.input(4),
                          epsilon(call));
}

Results mean_variance_norm(Call& call) {
  const Tensor x = call.input(0);
  const Ints axes = call.find<Ints>("axes").value_or(Ints{0, 2, 3});
  const topi::Standardized parts =
      topi::standardize(x, axes.empty() ? topi::axis_range(0, x.rank()) : axes, 0);
  const double guard = call.real("epsilon", 1e-9);
  return topi::map_all("normalize", {x, parts.mean, parts.variance}, [&](const tir::Tuple& at) {
    return cast(x.dtype(), (topi::widen(at[0]) - at[1]) / (topi::sqrt(at[2]) + guard));
  });
}

Results lp_norm(Call& call) {
  return topi::lp_normalize(call.input(0), call.integer("axis", -1), call.integer("p", 2));
}

Results local_response_norm(Call& call) {
  return topi::local_response_norm(call.input(0), {.size = call.required<int64_t>("size"),
                                                   .alpha = call.real("alpha", 1e-4),
                                                   .beta = call.real("beta", 0.75),
                                                   .bias = call.real("bias", 1)});
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"Hardmax", hardmax},
      {"InstanceNormalization", instance_norm},
      {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", [](Call& call) { return topi::log_softmax(call.input(0), softmax_axes(call)); }},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", rms_norm},
      {"Softmax", [](Call& call) { return topi::softmax(call.input(0), softmax_axes(call)); }},
  };
}

}  // namespace heddle::importer
