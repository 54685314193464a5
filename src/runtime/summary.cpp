#include "runtime/summary.h"

namespace heddle::runtime {
namespace {

void add_transfers(const Program& program, MemoryReport& memory) {
  std::map<int64_t, size_t> window_of_step;
  int64_t kernel = 0;
  for (int64_t at = 0; at < std::ssize(program.steps); ++at) {
    const Step& step = program.steps[at];
    if (std::holds_alternative<Launch>(step)) ++kernel;
    if (const auto* await = std::get_if<Await>(&step);
        await != nullptr && window_of_step.contains(await->transfer))
      memory.windows[window_of_step[await->transfer]].use = kernel;
    const auto* transfer = std::get_if<Transfer>(&step);
    if (transfer == nullptr) continue;
    (transfer->is_eviction ? memory.evicted_bytes : memory.streamed_bytes) += transfer->bytes;
    const int64_t ahead = transfer->is_background && !transfer->is_eviction ? transfer->bytes : 0;
    memory.prefetched_bytes += ahead;
    if (!transfer->is_window) continue;
    window_of_step[at] = memory.windows.size();
    memory.windows.push_back({transfer->operand, kernel, kernel, transfer->bytes, ahead});
  }
}

MemoryReport summarize_memory(const Program& program) {
  MemoryReport memory{.arena_bytes = program.arena_bytes,
                      .lower_bound_bytes = program.arena_lower_bound_bytes};
  const std::vector<bool> is_used = weights_used_by(program, 0);
  const std::vector<bool> is_streamed = weights_streamed_by(program, 0);
  for (size_t i = 0; i < is_used.size(); ++i) {
    const int64_t bytes = is_used[i] ? static_cast<int64_t>(program.weights[i].bytes()) : 0;
    memory.weight_bytes += bytes;
    memory.resident_weight_bytes += is_streamed[i] ? 0 : bytes;
  }
  for (const State& state : program.states) memory.state_bytes += state.input.most_bytes;
  memory.peak_bytes = memory.arena_bytes + memory.resident_weight_bytes + port_bytes(program);
  if (program.streaming) {
    memory.limit_bytes = program.streaming->limit_bytes;
    memory.predicted_stall_seconds = program.streaming->stall_seconds;
    add_transfers(program, memory);
  }
  return memory;
}

}  // namespace

Report summarize(const Program& program) {
  Report report{
      .target = program.code.target, .memory = summarize_memory(program), .precision = program.precision};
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
