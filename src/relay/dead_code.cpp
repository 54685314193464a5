#include <algorithm>
#include <unordered_set>

#include "relay/passes.h"
#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::relay {
namespace {

using Symbols = std::unordered_set<tir::Expr>;

void add_parts(const tir::Expr& expr, Symbols& symbols) {
  if (!expr.as_int()) visit(expr, [&](const tir::Expr& part) { symbols.insert(part); });
}

/// `needed_dims` gains the symbolic extents that the remaining nodes name.
void remove_dead_code(Graph& graph, Symbols& needed_dims) {
  std::vector<bool> is_needed(graph.values.size());
  const auto need = [&](ValueId value) {
    is_needed[value] = true;
    for (const tir::Expr& extent : graph.values[value].shape) add_parts(extent, needed_dims);
  };
  const auto is_live = [&](const Node& node) {
    if (const auto* measure = node.as<Measure>()) return needed_dims.contains(measure->dim);
    return node.as<Require>() != nullptr ||
           std::ranges::any_of(node.outputs, [&](ValueId output) { return is_needed[output]; });
  };
  for (const Output& output : graph.outputs) need(output.value);
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    if (!is_live(node)) continue;
    std::ranges::for_each(node.inputs, need);
    if (node.definition) needed_dims.insert(node.definition->dims.begin(), node.definition->dims.end());
    if (const auto* loop = node.as<Loop>()) add_parts(loop->trips, needed_dims);
    if (const auto* require = node.as<Require>()) add_parts(require->condition, needed_dims);
    for (Graph& region : node.regions) remove_dead_code(region, needed_dims);
  }
  std::erase_if(graph.nodes, std::not_fn(is_live));
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (!is_needed[id]) graph.values[id].constant.reset();
  }
}

}  // namespace

void remove_dead_code(Graph& graph) {
  Symbols needed_dims;
  for (const State& state : graph.states) {
    for (const tir::Expr& extent : state.next_shape) add_parts(extent, needed_dims);
  }
  remove_dead_code(graph, needed_dims);
}

}  // namespace heddle::relay
