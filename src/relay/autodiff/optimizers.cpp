#include "relay/autodiff/optimizers.h"

#include <cmath>

#include "support/error.h"
#include "topi/functions.h"

namespace heddle::relay {

using tir::Expr;
using tir::Indices;
using tir::Tensor;

namespace {

void require_nonnegative(const char* setting, double value) {
  if (!std::isfinite(value) || value < 0) fail("{} must be finite and at least 0, not {}", setting, value);
}

void require_fraction(const char* setting, double value) {
  if (std::isnan(value) || value < 0 || value >= 1)
    fail("{} must be at least 0 and below 1, not {}", setting, value);
}

class Step {
 public:
  Step(const Parameter& parameter, const Tensor& gradient, const Progress& progress, Stages& stages)
      : old_(parameter), gradient_(gradient), progress_(progress), stages_(stages) {}

  Parameter operator()(const SGD& sgd) const {
    const Formula slope =
        decayed([&](const Indices& i) { return topi::widen(gradient_(i)); }, sgd.weight_decay);
    if (sgd.momentum == 0) return {descend(slope), {}};
    const Tensor velocity =
        store([&](const Indices& i) { return old_.moments[0](i) * sgd.momentum + slope(i); });
    return {descend(velocity), {velocity}};
  }

  Parameter operator()(const Adam& adam) const {
    const double late_decay = adam.decoupled_weight_decay ? adam.weight_decay : 0;
    const Formula slope =
        decayed([&](const Indices& i) { return topi::widen(gradient_(i)); }, adam.weight_decay - late_decay);
    const Tensor mean = moving_average(old_.moments[0], adam.beta1, slope);
    const Tensor square =
        moving_average(old_.moments[1], adam.beta2, [&](const Indices& i) { return slope(i) * slope(i); });
    const Expr mean_factor = bias_correction(adam.beta1, mean.dtype());
    const Expr square_factor = bias_correction(adam.beta2, square.dtype());
    const Formula direction = [&](const Indices& i) {
      return mean(i) * mean_factor / (topi::sqrt(square(i) * square_factor) + adam.epsilon);
    };
    return {descend(decayed(direction, late_decay)), {mean, square}};
  }

 private:
  using Formula = std::function<Expr(const Indices&)>;

  Tensor store(const Formula& element) const {
    return stages_.stored(compute("update", old_.weight.shape(), element));
  }

  Formula decayed(const Formula& direction, double decay) const {
    if (decay == 0) return direction;
    return [this, direction, decay](const Indices& i) {
      return direction(i) + topi::widen(old_.weight(i)) * decay;
    };
  }

  Tensor descend(const Formula& direction) const {
    return store([&](const Indices& i) {
      const Expr weight = topi::widen(old_.weight(i));
      return cast(old_.weight.dtype(), weight - direction(i) * cast(weight->dtype, progress_.learning_rate));
    });
  }

  Tensor moving_average(const Tensor& average, double kept, const Formula& sample) const {
    return store([&](const Indices& i) { return average(i) * kept + sample(i) * (1 - kept); });
  }

  /// The factor that makes up for an average having started at zero.
  Expr bias_correction(double kept, DType dtype) const {
    const Expr steps = cast(DType::f64, progress_.steps_taken + 1);
    return stages_.stored(tir::compute("bias_correction", {}, [&](const Indices&) {
      return cast(dtype, 1 / (1 - tir::apply(tir::Op::pow, {kept, steps})));
    }))(Indices{});
  }

  const Parameter& old_;
  const Tensor& gradient_;
  const Progress& progress_;
  Stages& stages_;
};

}  // namespace

void validate(const Optimizer& optimizer) {
  require_nonnegative("learning_rate", learning_rate_of(optimizer).value_or(0));
  std::visit([](const auto& rule) { require_nonnegative("weight_decay", rule.weight_decay); }, optimizer);
  if (const auto* sgd = std::get_if<SGD>(&optimizer)) require_nonnegative("momentum", sgd->momentum);
  if (const auto* adam = std::get_if<Adam>(&optimizer)) {
    require_fraction("beta1", adam->beta1);
    require_fraction("beta2", adam->beta2);
    require_nonnegative("epsilon", adam->epsilon);
  }
}

std::optional<double> learning_rate_of(const Optimizer& optimizer) {
  return std::visit([](const auto& rule) { return rule.learning_rate; }, optimizer);
}

std::vector<std::string> moments_of(const Optimizer& optimizer) {
  const auto* sgd = std::get_if<SGD>(&optimizer);
  if (sgd == nullptr) return {"mean", "mean_square"};
  if (sgd->momentum == 0) return {};
  return {"momentum"};
}

Parameter updated(const Optimizer& optimizer, const Parameter& parameter, const Tensor& gradient,
                  const Progress& progress, Stages& stages) {
  return std::visit(Step(parameter, gradient, progress, stages), optimizer);
}

}  // namespace heddle::relay
