#pragma once

#include "relay/graph.h"

/// Differentiating graphs. Both modes append ordinary nodes.
namespace heddle::relay {

/// The derivative of some values with respect to some inputs or constants. All are floats.
struct Derivative {
  std::vector<ValueId> of;
  std::vector<ValueId> wrt;
};

/// Adds an input for a tangent or cotangent of `value`, and gives it with that value's type.
ValueId add_seed(Graph& graph, const std::string& name, ValueId value);

/// Forward mode. Given a tangent for each of `wrt`, gives one for each of `of`.
std::vector<ValueId> add_tangents(Graph& graph, const Derivative& derivative,
                                  const std::vector<ValueId>& tangents);

/// Reverse mode. Given a cotangent for each of `of`, gives a gradient for each of `wrt`. If it `recomputes`,
/// the reverse sweep keeps only some forward values, and computes the others again.
std::vector<ValueId> add_gradients(Graph& graph, const Derivative& derivative,
                                   const std::vector<ValueId>& cotangents, bool recomputes = false);

/// Throws if nothing but integers leads from one end to the other. A derivative of zero would hide the
/// mistake.
void refuse_integer_paths(const Graph& graph, const Derivative& derivative);

}  // namespace heddle::relay
