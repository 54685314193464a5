#include "driver/pipeline.h"

#include <cstdio>

#include "driver/order.h"
#include "driver/plan.h"
#include "driver/precision.h"
#include "relay/attention/attention.h"
#include "relay/fusion.h"
#include "relay/own_schedule.h"
#include "relay/passes.h"
#include "relay/printer.h"
#include "relay/sharding/sharding.h"
#include "relay/siblings.h"
#include "relay/state.h"
#include "relay/verifier.h"
#include "relay/winograd.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/progress.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "topi/rules/gpu.h"

namespace heddle::driver {
namespace {

/// Each kernel's loops, under the steps that made them.
std::string describe_schedules(const relay::Kernels& kernels) {
  const auto describe = [](const schedule::Schedule& s) {
    const auto as_comment = [](const schedule::Step& step) { return "# " + schedule::to_text({step}); };
    return join(s.trace(), as_comment, "") + tir::to_text(s.func());
  };
  return join(kernels.distinct, describe, "\n");
}

void take_softmax_online(relay::Graph& graph, const Target& target) {
  for (relay::Node& node : graph.nodes) {
    for (relay::Graph& region : node.regions) take_softmax_online(region, target);
    if (is_open(node))
      node.definition =
          std::make_shared<const tir::Func>(topi::with_online_softmax(*node.definition, target));
  }
}

void finish_step(const relay::Graph& graph, Dumper& dump, std::string_view name) {
  relay::verify(graph);
  dump.write(name, [&] { return relay::to_text(graph); });
}

tuning::Rule default_rule(const Target& target, bool optimize, const topi::Freedoms& freedoms) {
  return [=](schedule::Schedule& s) {
    if (target.is_gpu()) {
      topi::schedule_for_gpu(s, target, freedoms);  // Plain loops would leave it all to one thread.
    } else if (optimize && is_compute_definition(s.func())) {
      topi::schedule_for_cpu(s, target, freedoms);
    }
  };
}

relay::Kernels schedule_kernels(const relay::Graph& graph, const Target& target, bool optimize,
                                const tuning::Scheduler& scheduler) {
  std::map<std::string, std::string> origins;
  relay::Kernels kernels = relay::schedule_with_layouts(
      graph, [&](schedule::Schedule& s, const topi::Freedoms& freedoms, const relay::Node& node) {
        const tuning::Rule rule = has_own_schedule(node) ? own_rule(node, target, freedoms.constant_inputs)
                                                         : default_rule(target, optimize, freedoms);
        std::string& origin = origins[s.func().name];
        std::tie(s, origin) = scheduler({s, rule, freedoms});
      });
  for (const schedule::Schedule& s : kernels.distinct) kernels.origins.push_back(origins.at(s.func().name));
  return kernels;
}

/// The steps from a simplified graph to a program.
runtime::Program build_kernels(relay::Graph graph, std::optional<int64_t> window_bytes, const Target& target,
                               const CompileOptions& options, const tuning::Scheduler& scheduler,
                               Evaluator& evaluate, Dumper& dump) {
  const Windows windows = window_bytes ? cut_into_windows(graph, *window_bytes) : Windows();
  relay::settle_own_schedules(graph, target, options.optimize);
  report_progress("fusing");
  if (options.optimize) relay::fuse(graph);
  if (options.optimize && target.is_gpu()) take_softmax_online(graph, target);
  if (options.optimize) order_for_memory(graph);
  relay::keep_state_until_safe(graph);
  finish_step(graph, dump, "fused.relay");

  const relay::Kernels kernels = schedule_kernels(graph, target, options.optimize, scheduler);
  std::string schedules = describe_schedules(kernels);
  dump.write("scheduled.tir", [&] { return schedules; });

  const Calls calls = choose_calls(graph, kernels, options.optimize);
  MachineCode machine_code = generate_code(calls.funcs, target, dump);
  std::map<std::string, std::string> sources{{"relay", relay::to_text(graph)},
                                             {"tir", std::move(schedules)},
                                             {"source", std::move(machine_code.source)},
                                             {"asm", std::move(machine_code.assembly)}};

  report_progress("packing weights and planning memory");
  runtime::Program program =
      plan_program(graph, {kernels, calls, machine_code.sequences, windows},
                   {options.memory_limit, options.prefetch, target.is_gpu()}, evaluate);
  program.code = std::move(machine_code.code);
  program.precision = name_of(options.precision);
  program.sources.merge(sources);
  return program;
}

}  // namespace

runtime::Program build_program(relay::Graph graph, const CompileOptions& options,
                               const tuning::Scheduler& scheduler) {
  const Target target = resolve_target(options.target);
  Evaluator evaluate;
  Dumper dump(options.dump_dir);
  finish_step(graph, dump, "imported.relay");

  report_progress("simplifying");
  relay::declare_state(graph, options.state);
  relay::partition(graph, options.sharding);
  if (graph.partition) finish_step(graph, dump, "partitioned.relay");

  relay::remove_dead_code(graph);
  if (options.optimize) relay::simplify(graph, std::ref(evaluate));
  if (options.optimize) relay::fuse_attention(graph, target);
  // Joining weights reads them all, which a memory limit and a rank's share of a mesh are there to avoid.
  if (options.optimize && target.is_gpu() && !options.memory_limit && !graph.partition)
    relay::merge_sibling_products(graph, std::ref(evaluate));
  relay::split_weights(graph);
  relay::store_state_in_place(graph);
  relay::separate_outputs(graph);

  const auto finish = [&](relay::Graph rewritten) {
    apply_precision(rewritten, options.precision, target, evaluate);
    finish_step(rewritten, dump, "simplified.relay");
    if (!options.memory_limit)
      return build_kernels(std::move(rewritten), std::nullopt, target, options, scheduler, evaluate, dump);
    return build_with_windows(rewritten, *options.memory_limit, [&](std::optional<int64_t> window_bytes) {
      return build_kernels(rewritten, window_bytes, target, options, scheduler, evaluate, dump);
    });
  };
  // Transformed filters would lose too much in 16 bits.
  if (!options.optimize || !options.winograd || target.is_gpu() || options.precision >= Precision::f16)
    return finish(std::move(graph));

  // They are also larger, so a limit that they break may be met without them.
  std::optional<relay::Graph> direct = options.memory_limit ? std::optional(graph) : std::nullopt;
  if (!relay::use_winograd(graph, target, std::ref(evaluate))) direct.reset();
  try {
    return finish(std::move(graph));
  } catch (const LimitError&) {
    if (!direct) throw;
    return finish(*std::move(direct));
  }
}

void warn(const CompileOptions& options, const std::string& warning) {
  erase_progress();
  if (options.on_warning) return options.on_warning(warning);
  std::fputs(fmt::format("warning: {}\n", warning).c_str(), stderr);
}

}  // namespace heddle::driver
