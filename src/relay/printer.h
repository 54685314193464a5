#pragma once

#include "relay/graph.h"

namespace heddle::relay {

/// One line for each input, constant, node and output. Only small constants show their elements.
std::string to_text(const Graph& graph);

/// `MatMul "encoder/proj"`: how errors name a node.
std::string describe(const Node& node);
std::string describe(const Origin& origin);

}  // namespace heddle::relay
