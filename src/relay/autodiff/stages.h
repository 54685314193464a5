#pragma once

#include <unordered_map>

#include "relay/builder.h"

namespace heddle::relay {

/// Lets derivatives be written as compute definitions over a graph's values, and appends them as nodes.
///
/// A stage that reduces or is costly becomes a node of its own, and so is computed once. A cheap one is
/// repeated in each node that reads it, which spares its memory.
class Stages {
 public:
  explicit Stages(Graph& graph) : graph_(graph) {}

  Graph& graph() const { return graph_; }
  /// What the next nodes are said to come from.
  void attribute_to(std::vector<Origin> origins) { origins_ = std::move(origins); }

  /// The one placeholder of a value.
  tir::Tensor tensor(ValueId value) { return placeholders_.of(value); }
  Tensors tensors(const std::vector<ValueId>& values);
  /// The value that holds a placeholder, or a definition over placeholders. Appends the nodes that are
  /// missing.
  ValueId store(const tir::Tensor& tensor);
  std::vector<ValueId> store(const Tensors& tensors);
  tir::Tensor stored(const tir::Tensor& definition) { return tensor(store(definition)); }

  /// Appends a computed node, cut where later nodes may want to read its stages. Gives its results as
  /// definitions.
  Tensors append_in_stages(const Node& node);
  /// Appends a node that runs `func`, and gives placeholders for its results.
  Tensors append_procedure(tir::Func func, const Tensors& inputs);

 private:
  using Definition = std::shared_ptr<const tir::Definition>;
  struct Results {
    std::map<int, ValueId>
        values;  ///< By position in the definition. Some may be promised before they exist.
    bool exist = false;
  };

  void append(const tir::Tensor& stage);
  Definition copy_over_values(const tir::Definition& definition, Node& node,
                              std::unordered_map<tir::Tensor, tir::Tensor>& copies);

  Graph& graph_;
  std::vector<Origin> origins_;
  Placeholders placeholders_{graph_};
  std::unordered_map<Definition, Results> results_;
};

/// The stages that `results` are made of, producers first.
Tensors stages_of(const Tensors& results);

/// Whether a sum of this may be a contraction.
bool is_product_of_loads(const tir::Expr& term);
/// For each value of `spatial`, the sum of `term` over `summed`.
tir::Tensor sum_stage(const std::string& name, const std::vector<tir::Axis>& spatial,
                      const std::vector<tir::Axis>& summed, const tir::Expr& term);
tir::Tensor zeros_like(const tir::Tensor& x);
/// The sum of two tensors, with the shape of the first.
tir::Tensor accumulate(const tir::Tensor& a, const tir::Tensor& b);

}  // namespace heddle::relay
