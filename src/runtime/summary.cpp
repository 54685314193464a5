#include "runtime/summary.h"

namespace heddle::runtime {
namespace {

MemoryReport summarize_memory(const Program& program) {
  MemoryReport memory{.arena_bytes = program.arena_bytes,
                      .lower_bound_bytes = program.arena_lower_bound_bytes};
  const std::vector<bool> is_used = weights_used_by(program, 0);
  for (size_t i = 0; i < is_used.size(); ++i)
    memory.weight_bytes += is_used[i] ? static_cast<int64_t>(program.weights[i].bytes()) : 0;
  for (const State& state : program.states) memory.state_bytes += state.input.most_bytes;
  return memory;
}

}  // namespace

Report summarize(const Program& program) {
  Report report{.target = program.code.target, .memory = summarize_memory(program)};
  for (const Step& step : program.steps) {
    if (const auto* launch = std::get_if<Launch>(&step))
      report.kernels.push_back(
          {launch->kernel, launch->nodes, launch->flops, launch->bytes, launch->schedule, launch->modules});
    if (const auto* exchange = std::get_if<Exchange>(&step);
        exchange != nullptr && !exchange->collective.assembles_output)
      report.collectives.push_back(
          {std::string(name_of(exchange->collective.kind)), exchange->bytes, exchange->collective.cause});
  }
  if (const auto& partition = program.partition)
    report.sharding = {partition->ranks, partition->mesh, partition->shardings};
  return report;
}

}  // namespace heddle::runtime
