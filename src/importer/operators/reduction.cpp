#include "topi/reduction.h"

#include "importer/operators.h"
#include "topi/loss.h"
#include "topi/normalization.h"
#include "topi/scan.h"

namespace heddle::importer {
namespace {

using topi::Dims;

Dims kept_dims(Call& call) { return call.flag("keepdims", true) ? Dims::keep : Dims::drop; }

Convert reduction(Tensor (*define)(const Tensor&, const Ints&, Dims), int opset_of_axes_input = 18) {
  return [=](Call& call) {
    const Tensor x = call.input(0);
    const Ints axes = call.attribute_or_input("axes", 1, opset_of_axes_input).value_or(Ints());
    // PyTorch's exporter leaves this attribute behind when it converts a model to an older opset.
    const bool may_reduce_nothing = call.flag("noop_with_empty_axes");
    return define(x, axes.empty() && !may_reduce_nothing ? topi::axis_range(0, x.rank()) : axes,
                  kept_dims(call));
  };
}

Convert position_of(topi::Extreme extreme) {
  return [extreme](Call& call) {
    const bool wants_last = call.opset() >= 12 && call.flag("select_last_index");
    return topi::arg_extreme(call.input(0), call.integer("axis", 0), kept_dims(call), extreme,
                             wants_last ? topi::Tie::last : topi::Tie::first);
  };
}

Convert cumulative(Tensor (*define)(topi::Emitter&, const Tensor&, int64_t, topi::Scan)) {
  return [define](Call& call) {
    return define(call, call.input(0), call.scalar(1).int_value(),
                  {.exclusive = call.flag("exclusive"), .reverse = call.flag("reverse")});
  };
}

Tensor loss_of(Call& call, const Tensor& log_probabilities) {
  using topi::LossReduction;
  return topi::negative_log_likelihood(
      log_probabilities, call.input(1), call.optional_input(2), call.find<int64_t>("ignore_index"),
      call.choice<LossReduction>(
          "reduction",
          {{"mean", LossReduction::mean}, {"sum", LossReduction::sum}, {"none", LossReduction::none}}));
}

Results softmax_cross_entropy(Call& call) {
  const Tensor log_probabilities = call.emit("log_softmax", topi::log_softmax(call.input(0), {1}));
  return {loss_of(call, log_probabilities), log_probabilities};
}

Results log_cum_sum_exp(Call& call) {
  return topi::cumulative_log_sum_exp(call, call.input(0), call.integer("axis", 0));
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", position_of(topi::Extreme::greatest)},
      {"ArgMin", position_of(topi::Extreme::least)},
      {"CumProd", cumulative(topi::cumulative_product), {1}},
      {"CumSum", cumulative(topi::cumulative_sum), {1}},
      {"LogCumSumExp", log_cum_sum_exp},
      {"NegativeLogLikelihoodLoss", [](Call& call) { return loss_of(call, call.input(0)); }},
      {"ReduceL1", reduction(topi::l1_norm), {1}},
      {"ReduceL2", reduction(topi::l2_norm), {1}},
      {"ReduceLogSum", reduction(topi::log_sum), {1}},
      {"ReduceLogSumExp", reduction(topi::log_sum_exp), {1}},
      {"ReduceMax", reduction(topi::max), {1}},
      {"ReduceMean", reduction(topi::mean), {1}},
      {"ReduceMin", reduction(topi::min), {1}},
      {"ReduceProd", reduction(topi::product), {1}},
      {"ReduceSum", reduction(topi::sum, 13), {1}},
      {"ReduceSumSquare", reduction(topi::sum_of_squares), {1}},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
  };
}

}  // namespace heddle::importer
