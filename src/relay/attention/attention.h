#pragma once

#include "relay/graph.h"
#include "support/target.h"

namespace heddle::relay {

/// Replaces each product of a softmax of a product by one `topi::softmax_product`, unless something else
/// needs the scores or the weights, or the target would run it more slowly.
void fuse_attention(Graph& graph, const Target& target);

}  // namespace heddle::relay
