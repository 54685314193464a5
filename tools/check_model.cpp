#include <fmt/core.h>

#include <algorithm>

#include "check.h"
#include "check_log.h"
#include "elements.h"
#include "peer.h"
#include "random_inputs.h"

namespace heddle::tools {
namespace {

/// Rounding errors add up from layer to layer.
constexpr double slack_for_a_model = 10;

std::vector<std::string> output_names(const Module& module) {
  std::vector<std::string> names;
  for (const ValueInfo& output : module.outputs()) names.push_back(output.name);
  return names;
}

/// Leaves out the values that `expected` lacks.
void require_same_values(const Graph& graph, const std::vector<std::string>& names, const Arrays& actual,
                         const Arrays& expected, Precision precision) {
  for (const std::string& name : names) {
    if (!expected.contains(name)) continue;
    const double slack = slack_for_a_model * slack_for(expected.at(name).dtype(), name_of(precision));
    const auto difference = find_difference(actual.at(name), expected.at(name), slack);
    if (!difference) continue;
    const std::string producer = graph.describe_producer(name);
    throw Error(fmt::format("\"{}\" is the first that differs: {}{}", name, *difference,
                            producer.empty() ? "" : "; it comes from " + producer));
  }
}

}  // namespace

void check_model(const Graph& graph, const std::filesystem::path& path, const Arrays& given,
                 CompileOptions compile_options, const RunOptions& run_options, const CheckOptions& options) {
  compile_options.state.clear();  // One run is checked, so state is an input like any other.
  const Module as_shipped = compile(graph, compile_options);
  Context context = as_shipped.context(run_options);

  CompileOptions opened = compile_options;
  opened.dump_dir.clear();
  opened.memory_limit.reset();
  opened.outputs = graph.value_names();
  for (const std::string& output : output_names(as_shipped)) {  // An output may be an input or a weight.
    if (std::ranges::count(opened.outputs, output) == 0) opened.outputs.push_back(output);
  }
  Arrays inputs;
  Arrays expected;
  if (options.against.empty()) {
    const Module reference = compile_reference(graph, opened);
    Context reference_context = reference.context({.threads = run_options.threads});
    inputs = with_random_inputs(reference, reference_context, given);
    expected = reference_context.run(inputs);
  } else {
    inputs = with_random_inputs(as_shipped, context, given);
    context.run(inputs);  // A wrong input is named in Heddle's words, and not blamed on the peer.
    expected = run_in_onnxruntime(path, inputs, opened.outputs);
    std::erase_if(opened.outputs, [&](const std::string& name) { return !expected.contains(name); });
    if (expected.empty()) throw Error("ONNX Runtime can give none of the model's values");
  }

  CheckLog log;
  log.run(fmt::format("{} named values", opened.outputs.size()), [&] {
    require_same_values(graph, opened.outputs, compile(graph, opened).run(inputs, run_options), expected,
                        opened.precision);
    return std::nullopt;
  });
  // Keeping every value changes what fuses, so the kernels that would ship are checked too.
  log.run("outputs, with the usual fusion", [&] {
    require_same_values(graph, output_names(as_shipped), context.run(inputs), expected, opened.precision);
    return std::nullopt;
  });
  log.finish(options.junit_path);
}

}  // namespace heddle::tools
