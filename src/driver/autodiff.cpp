#include "heddle/autodiff.h"

#include <set>

#include "driver/selection.h"
#include "relay/autodiff/autodiff.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle {
namespace {

using driver::DeclaredValues;
using importer::DeclaredValue;
using relay::ValueId;

enum class Mode : uint8_t { forward, reverse };

/// Takes a new input for each value at one end of a derivative, and gives a new output for each at the other.
class Differentiation final : public driver::Transform {
 public:
  Differentiation(const driver::Source& source, Mode mode, const std::vector<std::string>& wrt,
                  const std::vector<std::string>& of, bool recomputes = false)
      : mode_(mode), recomputes_(recomputes), wrt_(select_sources(source, wrt)) {
    const driver::Signature signature = infer_signature(source);
    of_ = select_results(signature, of);
    if (of_.empty()) {
      const auto describe = [&](const DeclaredValue& output) {
        const std::string producer = source.model.describe_producer(output.name);
        return fmt::format("\"{}\" is {}{}", output.name, name_of(output.dtype),
                           producer.empty() ? "" : ", from " + producer);
      };
      fail("no output has a derivative: {}", join(signature.outputs, describe, "; "));
    }
    const bool is_forward = mode == Mode::forward;
    seeds_ = renamed(is_forward ? wrt_ : of_, is_forward ? ".tangent" : ".cotangent", signature.inputs);
    results_ = renamed(is_forward ? of_ : wrt_, is_forward ? ".tangent" : ".grad", signature.outputs);
  }

  void declare(driver::Signature& signature) const override {
    signature.inputs = concatenate(std::move(signature.inputs), seeds_);
    signature.outputs = concatenate(std::move(signature.outputs), results_);
  }

  void apply(relay::Graph& graph) const override {
    const relay::Derivative derivative{
        .of = map_to_vector(
            of_, [&](const DeclaredValue& value) { return driver::find_result(graph, value.name); }),
        .wrt = map_to_vector(
            wrt_, [&](const DeclaredValue& value) { return driver::find_source(graph, value.name); })};
    refuse_integer_paths(graph, derivative);

    std::vector<ValueId> seeds;
    for (const ValueId value : mode_ == Mode::forward ? derivative.wrt : derivative.of)
      seeds.push_back(add_seed(graph, seeds_[seeds.size()].name, value));
    const auto first_result = static_cast<ValueId>(graph.values.size());
    const std::vector<ValueId> results = mode_ == Mode::forward
                                             ? add_tangents(graph, derivative, seeds)
                                             : add_gradients(graph, derivative, seeds, recomputes_);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] >= first_result) graph.values[results[i]].name = results_[i].name;
      graph.outputs.push_back({results_[i].name, results[i]});
    }
  }

 private:
  static DeclaredValues renamed(DeclaredValues values, const std::string& suffix,
                                const DeclaredValues& others) {
    std::set<std::string> taken;
    for (const DeclaredValue& other : others) taken.insert(other.name);
    for (DeclaredValue& value : values) {
      const std::string wanted = value.name += suffix;
      for (int number = 2; !taken.insert(value.name).second; ++number)
        value.name = wanted + std::to_string(number);
    }
    return values;
  }

  Mode mode_;
  bool recomputes_;
  DeclaredValues wrt_;
  DeclaredValues of_;
  DeclaredValues seeds_;
  DeclaredValues results_;
};

}  // namespace

Graph vjp(const Graph& graph, const std::vector<std::string>& wrt, const VjpOptions& options) {
  const driver::Source& source = graph.source();
  return Graph(transformed(
      source, std::make_shared<Differentiation>(source, Mode::reverse, wrt, options.of, options.recompute)));
}

Graph jvp(const Graph& graph, const std::vector<std::string>& wrt, const JvpOptions& options) {
  const driver::Source& source = graph.source();
  return Graph(
      transformed(source, std::make_shared<Differentiation>(source, Mode::forward, wrt, options.of)));
}

}  // namespace heddle
