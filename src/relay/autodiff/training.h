#pragma once

#include "heddle/optimizers.h"
#include "relay/graph.h"

namespace heddle::relay {

struct Training {
  ValueId loss = 0;
  std::vector<ValueId> weights;
  std::vector<ValueId> statistics;  ///< The constants that batch norms in training mode update.
  Optimizer optimizer;
  bool recomputes = false;
  int64_t seed = 0;
};

/// Makes each run of the graph one step that lowers the loss. The weights and statistics become state, as do
/// the optimizer's moments and a count of the steps, with which random draws change.
void make_training_step(Graph& graph, const Training& training);

/// The input that an optimizer with no learning rate of its own adds: one float32.
inline constexpr const char* learning_rate_input = "learning_rate";

/// How the names of the optimizer's state begin.
inline constexpr const char* optimizer_prefix = "optimizer.";
/// One i64.
inline std::string name_of_steps() { return std::string(optimizer_prefix) + "steps"; }
inline std::string name_of_moment(const std::string& moment, const std::string& weight) {
  return optimizer_prefix + moment + "." + weight;
}

}  // namespace heddle::relay
