#include "inspect.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace heddle::tools {
namespace {

double millions(int64_t count) { return static_cast<double>(count) / 1e6; }

void print_memory(const MemoryReport& memory) {
  fmt::print("weights  {:.2f} MB\n", millions(memory.weight_bytes));
  fmt::print("arena    {:.2f} MB (lower bound {:.2f} MB)\n", millions(memory.arena_bytes),
             millions(memory.lower_bound_bytes));
  fmt::print("peak     {:.2f} MB\n", millions(memory.peak_bytes));
  if (!memory.limit_bytes) return;
  fmt::print("limit    {:.2f} MB, with {:.2f} MB of weights resident\n", millions(*memory.limit_bytes),
             millions(memory.resident_weight_bytes));
  fmt::print("streamed {:.2f} MB a run ({:.2f} MB prefetched, {} windows), {:.2f} MB evicted\n",
             millions(memory.streamed_bytes), millions(memory.prefetched_bytes), memory.windows.size(),
             millions(memory.evicted_bytes));
  fmt::print("stalls   {:.2f} ms predicted\n", 1e3 * memory.predicted_stall_seconds);
}

void print_sharding(const Report& report) {
  if (report.sharding.ranks == 1) return;
  size_t width = std::string_view("value").size();
  for (const auto& [name, sharding] : report.sharding.values) width = std::max(width, name.size());
  fmt::print("\n{:<{}}  sharding\n", "value", width);
  for (const auto& [name, sharding] : report.sharding.values)
    fmt::print("{:<{}}  {}\n", name, width, sharding);

  if (report.collectives.empty()) return fmt::print("\nno collectives\n");
  fmt::print("\n{:<18}  {:>10}  cause\n", "collective", "bytes");
  for (const auto& [kind, bytes, cause] : report.collectives)
    fmt::print("{:<18}  {:>10}  {}\n", kind, bytes, cause);
}

}  // namespace

std::string abbreviate_nodes(const KernelReport& kernel) {
  const auto shown = std::span(kernel.nodes).first(std::min<size_t>(kernel.nodes.size(), 3));
  const size_t hidden = kernel.nodes.size() - shown.size();
  return fmt::format("{}{}", fmt::join(shown, ", "), hidden > 0 ? fmt::format(" and {} more", hidden) : "");
}

size_t name_column_width(const Report& report) {
  size_t width = std::string_view("kernel").size();
  for (const KernelReport& kernel : report.kernels) width = std::max(width, kernel.name.size());
  return width;
}

void print_summary(const Module& module) {
  const Report report = module.report();
  fmt::print("target   {}\n", report.target);
  if (report.variants.size() > 1) fmt::print("variants {}\n", fmt::join(report.variants, ", "));
  if (report.precision != "f32") fmt::print("products {}\n", report.precision);
  for (const ValueInfo& input : module.inputs())
    fmt::print("input    {}: {}\n", input.name, describe_type(input));
  for (const ValueInfo& output : module.outputs())
    fmt::print("output   {}: {}\n", output.name, describe_type(output));
  for (const ValueInfo& state : module.state())
    fmt::print("state    {}: {}\n", state.name, describe_type(state));
  if (report.sharding.ranks > 1) {
    fmt::print("mesh     {} ({} ranks; the memory is that of each device)\n", report.sharding.mesh,
               report.sharding.ranks);
  }
  print_memory(report.memory);
  print_sharding(report);
  fmt::print("\n");

  const size_t width = name_column_width(report);
  fmt::print("{:>4}  {:<{}}  {:>10}  {:>8}  nodes\n", "step", "kernel", width, "MFLOP", "MB");
  for (size_t step = 0; step < report.kernels.size(); ++step) {
    const KernelReport& kernel = report.kernels[step];
    fmt::print("{:>4}  {:<{}}  {:>10.2f}  {:>8.2f}  {}\n", step, kernel.name, width, millions(kernel.flops),
               millions(kernel.bytes), abbreviate_nodes(kernel));
  }
}

}  // namespace heddle::tools
