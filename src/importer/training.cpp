#include "importer/training.h"

#include <cmath>
#include <cstring>

#include "importer/operators.h"
#include "importer/structure.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/listing.h"

namespace heddle::importer {
namespace {

constexpr size_t running_mean = 3;
constexpr size_t running_variance = 4;

bool is_batch_norm(const FileNode& node) {
  return node.op == "BatchNormalization" && node.inputs.size() > running_variance;
}

bool is_training_batch_norm(const FileNode& node) {
  const auto mode = node.attributes.find("training_mode");
  const auto* flag = mode == node.attributes.end() ? nullptr : std::get_if<int64_t>(&mode->second);
  return is_batch_norm(node) && flag != nullptr && *flag != 0;
}

/// The float operands that describe the task, and that no framework learns.
std::vector<size_t> fixed_inputs(const FileNode& node) {
  if (is_batch_norm(node)) return {running_mean, running_variance};
  if (node.op == "SoftmaxCrossEntropyLoss" || node.op == "NegativeLogLikelihoodLoss") return {2};
  if (node.op == "RotaryEmbedding") return {1, 2};
  return {};
}

/// A mask that holds infinities is no parameter, and weight decay would turn it into NaN.
bool is_finite(const Array& weight) {
  for (int64_t i = 0, count = weight.size(); i < count; ++i) {
    if (!std::isfinite(read_float(weight, i))) return false;
  }
  return true;
}

void cut_untrainable_inputs(FileGraph& graph) {
  for (FileNode& node : graph.nodes) {
    const Operator& row = *find_operator(node);
    for (const size_t input :
         concatenate(row.compile_time_inputs, row.type_only_inputs, fixed_inputs(node))) {
      if (input < node.inputs.size()) node.inputs[input].clear();
    }
  }
}

void add_running_statistics(const FileGraph& graph, const FileGraph& main, std::set<std::string>& found) {
  for (const FileNode& node : graph.nodes) {
    for (const FileGraph* subgraph : subgraphs_of(node)) add_running_statistics(*subgraph, main, found);
    if (!is_training_batch_norm(node)) continue;
    for (const std::string& name : {node.inputs[running_mean], node.inputs[running_variance]}) {
      if (main.initializers.contains(name)) {
        found.insert(name);
      } else if (!contains(map_to_vector(main.inputs, &DeclaredValue::name), name)) {
        fail("{}: \"{}\" is a running statistic, so it must be a weight or an input", describe(node), name);
      }
    }
  }
}

void switch_to_inference(FileGraph& graph) {
  std::vector<FileNode> nodes;
  for (FileNode& node : graph.nodes) {
    if (node.op == "Dropout" && node.inputs.size() > 2) node.inputs.resize(2);
    if (is_training_batch_norm(node)) {
      node.attributes.erase("training_mode");
      // The updated statistics are the old ones.
      for (size_t i = 1; i < std::min<size_t>(node.outputs.size(), 3); ++i) {
        if (node.outputs[i].empty()) continue;
        nodes.push_back({.op = "Identity",
                         .opset = node.opset,
                         .inputs = {node.inputs[running_mean + i - 1]},
                         .outputs = {node.outputs[i]}});
      }
      node.outputs.resize(1);
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

std::set<std::string> find_trainable_weights(const Model& model) {
  FileGraph graph = model.file_graph();
  edit_all(graph, cut_untrainable_inputs);
  remove_unneeded(graph);
  std::set<std::string> names;
  for (const auto& [name, contents] : graph.initializers) {
    if (is_float(contents.dtype()) && !contents.shape().empty() && contents.size() > 0 && is_finite(contents))
      names.insert(name);
  }
  return names;
}

std::set<std::string> find_running_statistics(const Model& model) {
  std::set<std::string> found;
  add_running_statistics(model.file_graph(), model.file_graph(), found);
  return found;
}

Model with_outputs(const Model& model, const std::vector<DeclaredValue>& outputs) {
  FileGraph graph = model.file_graph();
  graph.outputs = outputs;
  remove_unneeded(graph);
  return Model(std::move(graph));
}

Model with_weights(const Model& model, const std::map<std::string, Array>& weights) {
  FileGraph graph = model.file_graph();
  for (const auto& [name, given] : weights) {
    if (!graph.initializers.contains(name)) {
      fail("the model has no weight \"{}\"; its weights are {}", name,
           list_names(map_to_vector(model.weights(), &DeclaredValue::name)));
    }
    Array& weight = graph.initializers.at(name);
    if (given.dtype() != weight.dtype() || given.shape() != weight.shape()) {
      fail("weight \"{}\" must be {}, not {}", name, describe_type(weight.dtype(), weight.shape()),
           describe_type(given.dtype(), given.shape()));
    }
    if (!given.is_on_host()) fail("weight \"{}\" must be on the host, not {}", name, name_of(given.device()));
    weight = Array(given.dtype(), given.shape());
    if (given.size() > 0) std::memcpy(weight.data(), given.data(), given.bytes());
  }
  return Model(std::move(graph));
}

Model in_inference_mode(const Model& model) {
  FileGraph graph = model.file_graph();
  edit_all(graph, switch_to_inference);
  return Model(std::move(graph));
}

}  // namespace heddle::importer
