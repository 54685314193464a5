#pragma once

#include "relay/autodiff/activity.h"

/// Derivatives of branches and loops, which are branches and loops. `given` has a tangent for each of the
/// node's `activity.wrt` or a cotangent for each of its `activity.of`, and the result has one for each of the
/// other list.
namespace heddle::relay {

/// Regions have copies of the constants that they read. Makes them take those among `values` as inputs
/// instead.
void pass_into_regions(Graph& graph, const std::vector<ValueId>& values);

/// These two append the node itself, whose regions give the tangents along with their results.
Tensors append_branch_with_tangents(Stages& stages, Node node, const tir::Differentiation& activity,
                                    const Tensors& given);
Tensors append_loop_with_tangents(Stages& stages, Node node, const tir::Differentiation& activity,
                                  const Tensors& given);

/// A second branch on the same condition. Each region computes again what its reverse sweep reads.
Tensors append_reversed_branch(Stages& stages, Node node, const tir::Differentiation& activity,
                               const Tensors& given);

/// By position among a loop's inputs: what each trip started from, stacked along a new first axis.
using Tapes = std::map<size_t, ValueId>;

/// Appends the loop, made to keep its tapes.
Tapes append_loop_with_tapes(Stages& stages, Node node);
/// A second loop that takes the trips last first. Each computes again what its reverse sweep reads.
Tensors append_reversed_loop(Stages& stages, const Node& node, const Tapes& tapes,
                             const tir::Differentiation& activity, const Tensors& given);

}  // namespace heddle::relay
