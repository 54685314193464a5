#pragma once

#include "driver/evaluator.h"
#include "relay/graph.h"
#include "runtime/program.h"
#include "tir/index_map.h"

namespace heddle::driver {

/// Stores a graph's constants in a program, in the layouts that kernels want. Those that want the same one
/// share it.
class Weights {
 public:
  Weights(relay::Graph& graph, runtime::Program& program, Evaluator& evaluate);

  /// Call it once for each input of a node that is a constant. The value gives up its contents at its last
  /// use.
  runtime::Location use(const relay::Value& value, const tir::Layout& layout);

 private:
  /// One array, which values in several regions may share.
  struct Contents {
    std::vector<relay::Value*> holders;
    int uses_left = 0;
    std::map<std::string, runtime::Location> by_form;
  };

  void count_uses(relay::Graph& graph);
  runtime::Location store(const relay::Value& value, const tir::Layout& layout);

  runtime::Program& program_;
  Evaluator& evaluate_;
  std::map<const void*, Contents> contents_;
};

}  // namespace heddle::driver
