#pragma once

#include "relay/builder.h"

namespace heddle::relay {

/// A derivative that is written out, for a node with one input and one result, because the derived one is
/// slower or less stable. Each form takes the node's result, and a tangent of the input or a cotangent of the
/// result.
struct Override {
  using Form = std::function<tir::Tensor(const tir::Tensor& result, const tir::Tensor& change)>;
  Form forward;
  Form reverse;
};

std::optional<Override> find_override(const Graph& graph, const Node& node);

}  // namespace heddle::relay
