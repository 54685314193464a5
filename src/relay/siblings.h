#pragma once

#include "relay/passes.h"

namespace heddle::relay {

/// Merges products of one value with different constant weights, such as the projections to queries, keys and
/// values, into one product with the weights side by side. Biases go with them, and each result becomes a
/// view.
void merge_sibling_products(Graph& graph, const Evaluator& evaluate);

}  // namespace heddle::relay
