#pragma once

#include "relay/autodiff/autodiff.h"
#include "relay/autodiff/stages.h"
#include "tir/autodiff/autodiff.h"

/// What both modes need to know about a node: whether a derivative passes through it, and how.
namespace heddle::relay {

/// By ValueId: whether a chain of floats leads from the value to one of `results`.
std::vector<bool> find_useful_values(const Graph& graph, const std::vector<ValueId>& results);

/// By ValueId: whether a chain of floats leads to the value from one of `sources`.
std::vector<bool> find_varying_values(const Graph& graph, const std::vector<ValueId>& sources);

/// Throws if a quantization lies between the two ends, where a derivative of zero would hide the mistake.
void refuse_quantization(const Graph& graph, const Derivative& derivative);

/// The positions of the node's inputs that vary, and of its outputs that are useful. It is active if it has
/// both.
tir::Differentiation activity_of(const Node& node, const std::function<bool(ValueId)>& varies,
                                 const std::vector<bool>& is_useful);

/// The definition of a kernel or an update, as `tir::vjp` and `tir::jvp` take it. Throws for any other node.
tir::Func procedure_of(const Node& node);

/// Runs `differentiate`, and has its errors name the node.
void differentiating(const Node& node, const std::function<void()>& differentiate);

template <class T>
std::vector<T> pick(const std::vector<T>& items, const std::vector<size_t>& positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (const size_t position : positions) picked.push_back(items[position]);
  return picked;
}

ValueId add_input_like(Graph& region, const Value& value);
/// A new value with the type of `value`.
ValueId add_value_like(Graph& graph, ValueId value, std::string_view suffix);

}  // namespace heddle::relay
