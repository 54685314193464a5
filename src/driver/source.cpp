#include "driver/source.h"

#include "relay/graph.h"

namespace heddle::driver {

Signature Source::signature() const {
  Signature signature{model.inputs(), model.outputs()};
  for (const auto& transform : transforms) transform->declare(signature);
  return signature;
}

relay::Graph Source::to_graph(const importer::ImportOptions& options) const {
  relay::Graph graph = model.to_graph(options);
  for (const auto& transform : transforms) transform->apply(graph);
  return graph;
}

}  // namespace heddle::driver
