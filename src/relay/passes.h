#pragma once

#include <functional>

#include "relay/graph.h"

/// Rewrites that keep a graph's inputs and outputs. Each takes time linear in the size of the graph.
namespace heddle::relay {

/// Runs a function that has no symbolic extents. The arrays are aligned only to their element size.
using Evaluator = std::function<std::vector<Array>(const tir::Func&, const std::vector<Array>&)>;

/// All the passes below, in an order where each prepares for the next.
void simplify(Graph& graph, const Evaluator& evaluate);

/// Drops the nodes that no output needs, and frees the constants that nothing reads.
void remove_dead_code(Graph& graph);

/// Replaces nodes that read only constants by their results, unless those are large and far larger than the
/// inputs. Each constant is freed after its last reader.
void fold_constants(Graph& graph, const Evaluator& evaluate);

/// Bypasses nodes whose definition only copies an input.
void remove_identities(Graph& graph);

/// Writes one-element constants into the definitions that read them.
void inline_literals(Graph& graph);

/// Merges small constants that are equal, and nodes with the same definition and inputs.
void remove_common_subexpressions(Graph& graph);

/// Scales the weights of the node before a batch norm instead of its result. The new weights are nodes that
/// `fold_constants` evaluates.
void fold_batch_norms(Graph& graph);

/// Gives each output a node that computes it into a buffer of its own, by copying where several outputs share
/// a value, or one is an input or a constant. It is no part of `simplify`.
void separate_outputs(Graph& graph);

/// Attributes by which nodes offer themselves to `fold_batch_norms`.
namespace attribute {
/// On `(data, weights[, bias])` nodes that are linear in the weights and add one bias for each channel: the
/// axis of the weights that becomes axis 1 of the result.
inline constexpr const char* weight_channel_axis = "weight_channel_axis";
/// On `(data, scale, bias, mean, variance)` nodes that are `topi::batch_norm`: its epsilon.
inline constexpr const char* batch_norm_epsilon = "batch_norm_epsilon";
}  // namespace attribute

}  // namespace heddle::relay
