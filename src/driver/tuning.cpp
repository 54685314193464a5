#include "driver/tuning.h"

#include <cmath>

#include "driver/kernel.h"
#include "driver/machine_code.h"
#include "driver/pipeline.h"
#include "driver/precision.h"
#include "driver/specializer.h"
#include "relay/state.h"
#include "runtime/cpu_features.h"
#include "runtime/gpu/devices.h"
#include "runtime/signature.h"
#include "runtime/trials/samples.h"
#include "support/containers.h"
#include "support/cpu_count.h"
#include "support/error.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "tune/bundles.h"
#include "tune/whole_model.h"
#include "tune/worker_program.h"

namespace heddle {
namespace {

std::string device_to_tune_on(const Target& target, const std::string& requested,
                              const CompileOptions& options) {
  if (!target.is_gpu()) {
    try {
      runtime::require_runnable({target.name, target.triple, target.features});
    } catch (const Error& error) {
      throw MissingDeviceError(fmt::format("{}. To tune for another machine, write a bundle", error.what()));
    }
  }
  try {
    return runtime::resolve_device(requested, target.name);
  } catch (const MissingDeviceError&) {
    if (requested != "auto") throw;
    driver::warn(options,
                 fmt::format("there is no card for {}, so candidates are ranked in the emulator, and the "
                             "records will say \"estimated\"",
                             target.name));
    return "emulator";
  }
}

/// Ranks that share this machine divide its CPUs.
int threads_of_a_rank(const ShardingOptions& sharding) {
  int64_t threads = available_cpus();
  for (const auto& [axis, size] : sharding.mesh) threads /= std::max<int64_t>(size, 1);
  return static_cast<int>(std::max<int64_t>(threads, 1));
}

/// If shapes are open, for those of the inputs that are given.
relay::Graph import_to_tune(const driver::Source& source, const CompileOptions& options,
                            const Arrays& inputs) {
  driver::require_precision_suits(source, options.precision);
  const driver::ShapeBindings bindings(source, options);
  if (auto graph = driver::import_for_every_run(source, bindings, options)) return *std::move(graph);
  const driver::Specializer open(source, bindings, options);
  if (inputs.empty()) fail("cannot tune the model without its inputs, because {}", open.what_is_open());
  runtime::check_inputs(open.inputs(), open.state(), inputs);
  return open.graph_for(inputs);
}

bool may_loop_for_ever(const relay::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const relay::Node& node) {
    const auto* loop = node.as<relay::Loop>();
    return (loop != nullptr && loop->is_conditional) || std::ranges::any_of(node.regions, may_loop_for_ever);
  });
}

/// Those that are not given are made up, at their typical sizes. Integers may be indices, so they are small.
std::vector<Arrays> sample_inputs(const relay::Graph& graph, const Arrays& given) {
  if (given.empty() && !graph.inputs.empty() && may_loop_for_ever(graph)) return {};
  tir::Substitution sizes;
  for (const auto& [name, array] : given) {
    const auto input =
        std::ranges::find(graph.inputs, name, [&](relay::ValueId id) { return graph.values[id].name; });
    if (input == graph.inputs.end()) continue;
    const tir::Shape& shape = graph.values[*input].shape;
    for (size_t axis = 0; axis < std::min(shape.size(), array.shape().size()); ++axis) {
      if (shape[axis]->op == tir::Op::variable) sizes[shape[axis]] = array.shape()[axis];
    }
  }
  const auto complete = [&](int64_t largest_integer, bool with_state) {
    Arrays inputs = given;
    for (const relay::ValueId id : graph.inputs) {
      const relay::Value& input = graph.values[id];
      const bool is_state = contains(map_to_vector(graph.states, &relay::State::input), input.name);
      if (inputs.contains(input.name) || (is_state && !with_state)) continue;
      inputs[input.name] = runtime::trials::sample_array(
          input.dtype, map_to_vector(substitute(input.shape, sizes), tir::typical_value),
          {.largest_integer = largest_integer}, id);
    }
    return inputs;
  };
  // State of a typical size may leave no room to grow, and an embedding table may have a single row.
  std::vector<Arrays> samples{complete(1, true)};
  if (!graph.states.empty()) samples.push_back(complete(1, false));
  samples.push_back(complete(0, false));
  return samples;
}

TuningReport tune_source(const std::function<Graph()>& read, CompileOptions options,
                         const TuneOptions& tune_options) {
  if (options.tuning_db.empty())
    fail("tuning needs a database to keep its results in: give tuning_db or --tuning-db");
  if (!options.optimize) fail("there is nothing to tune in a model that is not optimized");
  if (options.targets.size() > 1) fail("tune for one target at a time; a database can hold them all");
  if (!options.targets.empty()) options.target = std::exchange(options.targets, {})[0];
  tuning::Settings settings = driver::tuning_settings(options, tune_options);

  const relay::Graph graph = import_to_tune(read().source(), options, tune_options.inputs);
  const auto build = [&](const tuning::Scheduler& scheduler) {
    return runtime::make_module(driver::build_program(graph, options, scheduler));
  };
  return tuning::tune_model({build, sample_inputs(graph, tune_options.inputs), !tune_options.inputs.empty()},
                            std::move(settings),
                            [&](const std::string& warning) { driver::warn(options, warning); });
}

}  // namespace

tuning::Settings driver::tuning_settings(const CompileOptions& options, const TuneOptions& tune_options) {
  if (!(tune_options.budget_seconds > 0) || !std::isfinite(tune_options.budget_seconds))
    fail("the budget must be a positive number of seconds, not {}", tune_options.budget_seconds);
  tuning::Settings settings{.target = resolve_target(options.target),
                            .database = options.tuning_db,
                            .bundle = tune_options.bundle,
                            .budget_seconds = tune_options.budget_seconds};
  settings.compile = [target = settings.target](const tir::Func& func) { return program_for(func, target); };
  settings.venue.threads = tune_options.run.threads.value_or(threads_of_a_rank(options.sharding));
  runtime::make_cpu_machine(settings.venue.threads);  // Refuses a wrong number.
  if (settings.bundle.empty()) {
    settings.venue.device = device_to_tune_on(settings.target, tune_options.run.device, options);
    settings.venue.worker = tuning::find_worker_program();
  }
  return settings;
}

TuningReport tune(Graph graph, const CompileOptions& options, const TuneOptions& tune_options) {
  return tune_source([&] { return std::move(graph); }, options, tune_options);
}

TuningReport tune(const std::filesystem::path& onnx_path, const CompileOptions& options,
                  const TuneOptions& tune_options) {
  return tune_source([&] { return from_onnx(onnx_path); }, options, tune_options);
}

TuningReport import_tuning(const std::filesystem::path& results, const std::filesystem::path& tuning_db) {
  if (tuning_db.empty()) fail("give the tuning database to import the results into");
  return tuning::import_results(results, tuning_db);
}

}  // namespace heddle
