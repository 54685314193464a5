#pragma once

#include "heddle/optimizers.h"
#include "relay/autodiff/stages.h"

/// The update rules, as compute definitions.
namespace heddle::relay {

/// Throws if a setting is out of range.
void validate(const Optimizer& optimizer);
std::optional<double> learning_rate_of(const Optimizer& optimizer);
/// What it keeps for each weight. They have the weight's shape and working type, and start as zeros.
std::vector<std::string> moments_of(const Optimizer& optimizer);

/// A weight and its moments.
struct Parameter {
  tir::Tensor weight;
  Tensors moments;
};

/// Where a step stands in training.
struct Progress {
  tir::Expr learning_rate;
  tir::Expr steps_taken;
};

/// The parameter after one step.
Parameter updated(const Optimizer& optimizer, const Parameter& parameter, const tir::Tensor& gradient,
                  const Progress& progress, Stages& stages);

}  // namespace heddle::relay
