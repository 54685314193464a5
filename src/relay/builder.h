#pragma once

#include <functional>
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

/// `results` and every tensor that they are computed from.
std::unordered_set<tir::Tensor> tensors_behind(const Tensors& results);

/// Sets or replaces the definition of `node`, and drops the inputs that it does not read. The definition's
/// inputs are named by position, so equal operators print the same.
void define_node(const Graph& graph, Node& node, const Define& define);
/// The same, for `results` that are already defined over `placeholders`, one for each input.
void define_node(Node& node, const Tensors& placeholders, const Tensors& results);

/// Appends a node that has its definition, and returns new values for its results.
std::vector<ValueId> add_node(Graph& graph, Node node);
/// Defines `node`, then appends it.
std::vector<ValueId> add_node(Graph& graph, Node node, const Define& define);

ValueId add_input(Graph& graph, std::string name, DType dtype, tir::Shape shape);
ValueId add_constant(Graph& graph, std::string name, Array contents);

}  // namespace heddle::relay
