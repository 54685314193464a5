#include "relay/autodiff/overrides.h"

#include "support/containers.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/elementwise.h"
#include "topi/normalization.h"
#include "topi/reduction.h"

namespace heddle::relay {

using tir::Tensor;
using topi::Ints;

namespace {

/// The axes of the operand along which the first reduction runs.
Ints reduced_axes(const tir::Func& func) {
  Ints axes;
  for (const tir::Block* block : blocks_in(func.body)) {
    const std::vector<tir::Expr> loads = loads_in(*block);
    if (!block->combiner || loads.size() != 1) continue;
    for (const tir::Axis& axis : axes_of(*block, tir::IterKind::reduction)) {
      if (const auto position = index_of(loads[0]->operands, axis.var))
        axes.push_back(static_cast<int64_t>(*position));
    }
    break;
  }
  return axes;
}

/// Takes a form that works in float32 to 16-bit floats too.
Override::Form widened(Override::Form form) {
  return [form = std::move(form)](const Tensor& y, const Tensor& d) {
    return topi::cast(y.dtype(), form(topi::widen(y), topi::widen(d)));
  };
}

}  // namespace

// Subtracting the peak does not change a softmax, so no derivative need pass through that; and the result
// alone is enough to keep, where the derived form keeps the input and the exponentials.
std::optional<Override> find_override(const Graph& graph, const Node& node) {
  if (!node.op.ends_with("softmax") || !is_computed(node) || node.inputs.size() != 1) return std::nullopt;
  const Ints axes = reduced_axes(*node.definition);
  if (axes.empty()) return std::nullopt;
  const auto is_defined_as = [&](Tensor (*op)(const Tensor&, const Ints&)) {
    Node twin{.op = node.op, .inputs = node.inputs};
    define_node(graph, twin, [&](const Tensors& inputs) { return Tensors{op(inputs[0], axes)}; });
    return to_text(*twin.definition) == to_text(*node.definition);
  };
  const auto total = [axes](const Tensor& x) { return topi::sum(x, axes, topi::Dims::keep); };
  using topi::operator*;
  using topi::operator-;

  if (is_defined_as(topi::softmax) || is_defined_as(topi::masked_softmax)) {
    const Override::Form both =
        widened([=](const Tensor& y, const Tensor& d) { return y * (d - total(y * d)); });
    return Override{both, both};
  }
  if (is_defined_as(topi::log_softmax)) {
    return Override{widened([=](const Tensor& y, const Tensor& d) { return d - total(topi::exp(y) * d); }),
                    widened([=](const Tensor& y, const Tensor& d) { return d - topi::exp(y) * total(d); })};
  }
  return std::nullopt;
}

}  // namespace heddle::relay
