#pragma once

#include <string>
#include <vector>

#include "heddle/heddle.h"
#include "heddle/optimizers.h"

/// Training, which docs/training.md describes.
///
///     Context context = compile(train(model, Adam{})).context();
///     for (const Arrays& batch : batches) context.run(batch);
///     Module trained = compile(for_inference(model, context.state(), {"logits"}));
namespace heddle {

struct TrainOptions {
  /// The output to lower, a single number. It may be left out if only one output is such a number.
  std::string loss;
  /// Names or globs of the weights to train. The default, and what globs choose from, is the float weights
  /// that the loss depends on, less scalars, masks, statistics, class weights and rotary tables.
  std::vector<std::string> wrt;
  /// Keeps only some forward values for the reverse sweep, and computes the others again.
  bool recompute = false;
  /// Of dropout's masks and any other random draws.
  int64_t seed = 0;
};

/// A graph whose every run is one step of training. The weights, the running statistics of batch norms and
/// the optimizer's own values are a context's state.
Graph train(const Graph& graph, const Optimizer& optimizer, const TrainOptions& options = {});

/// The model behind `graph` with copies of these weights, and with batch norm and dropout in inference mode.
/// `state` may be a training context's: what belongs to the optimizer is passed over. `outputs` may name any
/// values, and the inputs that they do not need are dropped.
Graph for_inference(const Graph& graph, const Arrays& state, const std::vector<std::string>& outputs = {});

}  // namespace heddle
