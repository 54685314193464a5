#pragma once

#include <unordered_map>

#include "relay/graph.h"

namespace heddle::importer {

/// Works out the elements of small values, such as shapes, by running the definitions of the nodes behind
/// them on expressions. Symbolic extents pass through, and the graph is left as it is.
class KnownValues {
 public:
  /// The graph may grow between calls.
  explicit KnownValues(const relay::Graph& graph) : graph_(graph) {}

  /// In row-major order. Throws if they depend on an input's contents, or on a tensor that is too large.
  std::vector<tir::Expr> elements(relay::ValueId value);
  /// The same, or nothing where that would throw.
  std::optional<std::vector<tir::Expr>> find(relay::ValueId value);

  /// Null for an input or a constant. It lasts until the graph changes.
  const relay::Node* producer_of(relay::ValueId value);

  /// To be called when the nodes from `first` on have left the graph.
  void forget_nodes_from(size_t first) { indexed_nodes_ = std::min(indexed_nodes_, first); }

 private:
  void index_new_nodes();
  /// A value behind `value` that no index math computes, such as an input.
  std::optional<relay::ValueId> obstacle_to(relay::ValueId value) const;
  /// The nodes that `value` needs and that have not run yet, in order.
  std::vector<size_t> pending_nodes(relay::ValueId value) const;
  void run(const relay::Node& node);
  tir::Expr element(relay::ValueId value, int64_t position) const;

  const relay::Graph& graph_;
  std::unordered_map<relay::ValueId, size_t> producers_;
  std::unordered_map<relay::ValueId, relay::ValueId> obstacles_;
  size_t indexed_nodes_ = 0;
  std::unordered_map<relay::ValueId, std::vector<tir::Expr>> computed_;
};

/// The elements of a compute definition's results, given those of its inputs. Throws if an index is not
/// fixed.
std::vector<std::vector<tir::Expr>> run_on_elements(const tir::Func& func,
                                                    const std::vector<std::vector<tir::Expr>>& inputs);

}  // namespace heddle::importer
