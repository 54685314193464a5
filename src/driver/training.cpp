#include "heddle/training.h"

#include "driver/selection.h"
#include "importer/training.h"
#include "relay/autodiff/optimizers.h"
#include "relay/autodiff/training.h"
#include "support/containers.h"
#include "support/listing.h"
#include "topi/tensor.h"

namespace heddle {
namespace {

using driver::DeclaredValues;
using importer::DeclaredValue;

DeclaredValues::const_iterator find_named(const DeclaredValues& values, const std::string& name) {
  return std::ranges::find(values, name, &DeclaredValue::name);
}

DeclaredValue select_loss(const driver::Source& source, const std::string& name) {
  const DeclaredValues named =
      select_results(infer_signature(source), name.empty() ? std::vector<std::string>() : std::vector{name});
  DeclaredValues found = named;
  std::erase_if(found, [&](const DeclaredValue& output) {
    const auto is_one = [](const importer::DeclaredDim& dim) { return dim.size == 1; };
    return named.size() > 1 && output.shape && !std::ranges::all_of(*output.shape, is_one);
  });
  if (named.empty()) fail("the graph has no float output to take as the loss");
  if (found.size() != 1) {
    fail("name the loss, a single number; the float outputs are {}",
         list_names(map_to_vector(named, &DeclaredValue::name)));
  }
  return found[0];
}

DeclaredValues select_weights(const driver::Source& source, const DeclaredValue& loss,
                              const std::vector<std::string>& patterns) {
  const importer::Model& model = source.model;
  const bool is_of_model = find_named(model.outputs(), loss.name) != model.outputs().end();
  const std::set<std::string> usual =
      find_trainable_weights(is_of_model ? with_outputs(model, {loss}) : model);
  const std::set<std::string> statistics = find_running_statistics(model);
  const DeclaredValues inputs = source.signature().inputs;
  for (const std::string& name : patterns) {
    if (find_named(inputs, name) != inputs.end())
      fail("\"{}\" is an input, and only weights are trained", name);
    if (statistics.contains(name)) fail("\"{}\" is a running statistic, which its batch norm updates", name);
  }
  DeclaredValues weights = select_sources(source, patterns);
  std::erase_if(weights, [&](const DeclaredValue& weight) {
    return !contains(patterns, weight.name) &&
           (!usual.contains(weight.name) || statistics.contains(weight.name));
  });
  if (weights.empty()) fail("\"{}\" depends on none of the weights to train", loss.name);
  return weights;
}

class TrainingStep final : public driver::Transform {
 public:
  TrainingStep(const driver::Source& source, const Optimizer& optimizer, const TrainOptions& options)
      : loss_(select_loss(source, options.loss)),
        weights_(select_weights(source, loss_, options.wrt)),
        statistics_(source.model.weights()),
        settings_{.optimizer = optimizer, .recomputes = options.recompute, .seed = options.seed} {
    const std::set<std::string> names = find_running_statistics(source.model);
    std::erase_if(statistics_, [&](const DeclaredValue& weight) { return !names.contains(weight.name); });
  }

  void declare(driver::Signature& signature) const override {
    const std::vector<importer::DeclaredDim> scalar;
    if (!relay::learning_rate_of(settings_.optimizer))
      signature.inputs.push_back({relay::learning_rate_input, DType::f32, scalar});
    signature.state.push_back({relay::name_of_steps(), DType::i64, scalar});
    for (const DeclaredValue& weight : weights_) {
      signature.state.push_back(weight);
      for (const std::string& moment : relay::moments_of(settings_.optimizer)) {
        signature.state.push_back(
            {relay::name_of_moment(moment, weight.name), topi::working_dtype(weight.dtype), weight.shape});
      }
    }
    signature.state = concatenate(std::move(signature.state), statistics_);
  }

  void apply(relay::Graph& graph) const override {
    const auto find = [&](const DeclaredValue& weight) { return driver::find_source(graph, weight.name); };
    relay::Training training = settings_;
    training.loss = driver::find_result(graph, loss_.name);
    training.weights = map_to_vector(weights_, find);
    training.statistics = map_to_vector(statistics_, find);
    make_training_step(graph, training);
  }

 private:
  DeclaredValue loss_;
  DeclaredValues weights_;
  DeclaredValues statistics_;
  relay::Training settings_;
};

/// A model need not declare the types of its inner values, so they are inferred.
importer::Model with_named_outputs(const importer::Model& model, const std::vector<std::string>& names) {
  DeclaredValues outputs;
  for (const std::string& name : names) {
    if (find_named(outputs, name) != outputs.end()) continue;
    const auto declared = find_named(model.outputs(), name);
    if (declared == model.outputs().end() && !contains(model.value_names(), name))
      fail("the model has no value named \"{}\"", name);
    outputs.push_back(declared != model.outputs().end() ? *declared : DeclaredValue{.name = name});
  }
  return with_outputs(model, driver::infer_signature({with_outputs(model, outputs)}).outputs);
}

}  // namespace

Graph train(const Graph& graph, const Optimizer& optimizer, const TrainOptions& options) {
  relay::validate(optimizer);
  const driver::Source& source = graph.source();
  if (!source.signature().state.empty()) fail("the graph is already a training step");
  return Graph(transformed(source, std::make_shared<TrainingStep>(source, optimizer, options)));
}

Graph for_inference(const Graph& graph, const Arrays& state, const std::vector<std::string>& outputs) {
  const importer::Model& model = graph.source().model;
  const DeclaredValues own = model.weights();
  Arrays weights = state;
  std::erase_if(weights, [&](const auto& entry) {
    return entry.first.starts_with(relay::optimizer_prefix) && find_named(own, entry.first) == own.end();
  });
  return Graph(
      {with_named_outputs(in_inference_mode(with_weights(model, weights)),
                          outputs.empty() ? map_to_vector(model.outputs(), &DeclaredValue::name) : outputs)});
}

}  // namespace heddle
