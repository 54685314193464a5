#include "driver/source.h"

#include "relay/graph.h"
#include "support/containers.h"

namespace heddle::driver {

Signature Source::signature() const {
  Signature signature{model.inputs(), model.outputs()};
  for (const auto& transform : transforms) transform->declare(signature);
  return signature;
}

relay::Graph Source::to_graph(const importer::ImportOptions& options) const {
  if (transforms.empty()) return model.to_graph(options);
  // A transform needs all the model's outputs, whichever are returned.
  importer::ImportOptions whole = options;
  whole.outputs = map_to_vector(model.outputs(), &importer::DeclaredValue::name);
  const std::vector<std::string> declared =
      map_to_vector(signature().outputs, &importer::DeclaredValue::name);
  for (const std::string& name : options.outputs) {
    if (!contains(declared, name)) push_unique(whole.outputs, name);
  }
  relay::Graph graph = model.to_graph(whole);
  for (const auto& transform : transforms) transform->apply(graph);
  if (options.outputs.empty()) return graph;

  std::vector<std::string> kept = options.outputs;
  for (const relay::State& state : graph.states) push_unique(kept, state.output);
  graph.outputs = map_to_vector(kept, [&](const std::string& name) {
    return *std::ranges::find(graph.outputs, name, &relay::Output::name);
  });
  return graph;
}

}  // namespace heddle::driver
