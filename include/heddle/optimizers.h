#pragma once

#include <optional>
#include <variant>

/// How a training step moves the weights, by PyTorch's formulas. With no learning rate, each step takes it as
/// the input "learning_rate", one float32. Weight decay adds that multiple of each weight to its gradient.
namespace heddle {

struct SGD {
  std::optional<double> learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
};

struct Adam {
  std::optional<double> learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool decoupled_weight_decay = false;  ///< Keeps the decay out of the moments, which is AdamW.
};

using Optimizer = std::variant<SGD, Adam>;

}  // namespace heddle
