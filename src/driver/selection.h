#pragma once

#include "driver/source.h"
#include "relay/graph.h"

/// Choosing the two ends of a derivative by name, before a model's shapes are known.
namespace heddle::driver {

using DeclaredValues = std::vector<importer::DeclaredValue>;

/// `source.signature()`, with the outputs' types inferred if that is possible yet. A file may leave them out.
Signature infer_signature(const Source& source);

/// The float inputs and weights that the patterns name or match as globs. No pattern means all float weights.
DeclaredValues select_sources(const Source& source, const std::vector<std::string>& patterns);
/// The same among the outputs. No pattern means all the float ones.
DeclaredValues select_results(const Signature& signature, const std::vector<std::string>& patterns);

/// What those became in an imported graph.
relay::ValueId find_source(const relay::Graph& graph, const std::string& name);
relay::ValueId find_result(const relay::Graph& graph, const std::string& name);

/// `source` followed by `transform`. If its shapes are fixed, any error comes now rather than at `compile`.
Source transformed(Source source, std::shared_ptr<const Transform> transform);

}  // namespace heddle::driver
