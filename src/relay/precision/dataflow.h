#pragma once

#include <unordered_map>
#include <vector>

#include "relay/graph.h"

namespace heddle::relay::precision {

/// A value of the graph or of one of its regions, or a temporary in a definition.
using TensorId = size_t;

/// A graph as one list of stages, which sees through definitions, branches and loops. It points into the
/// graph.
struct Dataflow {
  explicit Dataflow(Graph& graph);

  struct ComputedNode {
    Graph* graph = nullptr;
    Node* node = nullptr;
    std::unordered_map<tir::Buffer, TensorId> tensors;  ///< For each buffer of its definition.
  };

  struct Stage {
    std::vector<TensorId> reads;
    std::vector<TensorId> writes;
    /// Null for what is not index math: a procedure, a collective, or the edge of a region.
    const tir::Block* block = nullptr;
    size_t node = 0;  ///< That holds the block.
  };

  TensorId tensor_of(const Stage& stage, const tir::Expr& access) const {
    return nodes[stage.node].tensors.at(access->buffer);
  }

  std::vector<Value*> values;  ///< By tensor. Null for a temporary.
  std::vector<ComputedNode> nodes;
  std::vector<Stage> stages;  ///< Producers first. The last reads the graph's outputs.
};

}  // namespace heddle::relay::precision
