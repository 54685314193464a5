#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "relay/graph.h"
#include "tir/compute.h"

/// Making nodes from compute definitions. Result types follow from the definition.
///
///     ValueId y = add_node(graph, {.op = "matmul", .inputs = {x, w}},
///                          [](const Tensors& in) { return Tensors{topi::matmul(in[0], in[1])}; })[0];
namespace heddle::relay {

using Tensors = std::vector<tir::Tensor>;
/// Gives a node's results, from one placeholder for each of its inputs.
using Define = std::function<Tensors(const Tensors&)>;

/// A tensor that stands for a value. It bears the value's name in quotes, for errors to show.
tir::Tensor placeholder_for(const Value& value);

/// One placeholder for each value that is asked for, and the way back.
class Placeholders {
 public:
  explicit Placeholders(const Graph& graph) : graph_(graph) {}

  tir::Tensor of(ValueId value);
  /// Nothing if the tensor is not one of these.
  std::optional<ValueId> value_of(const tir::Tensor& tensor) const;

 private:
  const Graph& graph_;
  std::unordered_map<ValueId, tir::Tensor> tensors_;
  std::unordered_map<tir::Tensor, ValueId> values_;
};

/// `results` and every tensor that they are computed from.
std::unordered_set<tir::Tensor> tensors_behind(const Tensors& results);

/// Sets or replaces the definition of `node`, and drops the inputs that it does not read. The definition's
/// inputs are named by position, so equal operators print the same.
void define_node(const Graph& graph, Node& node, const Define& define);
/// The same, for `results` that are already defined over `placeholders`, one for each input.
void define_node(Node& node, const Tensors& placeholders, const Tensors& results);

/// A definition that makes the assignment at each point of `axes`, and leaves the rest of its target unset.
std::shared_ptr<const tir::Func> define_update(const std::string& name, std::vector<tir::Buffer> inputs,
                                               const std::vector<tir::Axis>& axes,
                                               const tir::Assignment& assignment);

/// Appends a node that has its definition, and returns new values for its results.
std::vector<ValueId> add_node(Graph& graph, Node node);
/// Defines `node`, then appends it.
std::vector<ValueId> add_node(Graph& graph, Node node, const Define& define);

ValueId add_input(Graph& graph, std::string name, DType dtype, tir::Shape shape);
ValueId add_constant(Graph& graph, std::string name, Array contents);

}  // namespace heddle::relay
