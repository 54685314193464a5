#include "counters.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "inspect.h"

namespace heddle::tools {
namespace {

using Json = nlohmann::ordered_json;

KernelCounters counters_of(const KernelTime& launch) { return launch.counters.value_or(KernelCounters()); }

void print_json(const Report& report, std::span<const KernelTime> run) {
  Json json = Json::parse(to_json(report));
  json["device"] = "emulator";
  for (size_t step = 0; step < run.size(); ++step) {
    const KernelCounters counters = counters_of(run[step]);
    Json accesses = Json::object();
    for (const auto& [width, count] : counters.accesses_by_width) accesses[std::to_string(width)] = count;
    json["kernels"][step]["counters"] = {{"global_bytes_read", counters.global_bytes_read},
                                         {"global_bytes_written", counters.global_bytes_written},
                                         {"sectors_read", counters.sectors_read},
                                         {"sectors_written", counters.sectors_written},
                                         {"accesses_by_width", accesses},
                                         {"bank_conflicts", counters.bank_conflicts},
                                         {"instructions", counters.instructions},
                                         {"matrix_instructions", counters.matrix_instructions},
                                         {"shared_bytes_read", counters.shared_bytes_read},
                                         {"shared_bytes_written", counters.shared_bytes_written}};
  }
  fmt::print("{}\n", json.dump(2));
}

double percent_moved_16_at_a_time(const KernelCounters& counters) {
  int64_t all = 0;
  int64_t wide = 0;
  for (const auto& [width, count] : counters.accesses_by_width) {
    all += width * count;
    if (width >= 16) wide += width * count;
  }
  return all == 0 ? 0 : 100 * static_cast<double>(wide) / static_cast<double>(all);
}

void print_table(const Report& report, std::span<const KernelTime> run) {
  const auto print_row = [width = name_column_width(report)](const auto& step, const auto& name,
                                                             const auto&... cells) {
    fmt::print("{:>4}  {:<{}}", step, name, width);
    fmt::print("  {:>11}  {:>11}  {:>11}  {:>10}  {:>7}  {:>9}  {:>12}  {:>9}  {}\n", cells...);
  };
  print_row("step", "kernel", "least bytes", "read", "written", "sectors", "16-byte", "conflicts",
            "instructions", "matrix", "nodes");
  for (size_t step = 0; step < run.size(); ++step) {
    const KernelReport& kernel = report.kernels[step];
    const KernelCounters counters = counters_of(run[step]);
    print_row(step, kernel.name, kernel.bytes, counters.global_bytes_read, counters.global_bytes_written,
              counters.sectors_read + counters.sectors_written,
              fmt::format("{:.0f}%", percent_moved_16_at_a_time(counters)), counters.bank_conflicts,
              counters.instructions, counters.matrix_instructions, abbreviate_nodes(kernel));
  }
  fmt::print("\nThese are counts from the emulator. Only a card can tell how fast the kernels are.\n");
}

}  // namespace

void print_counters(const Report& report, std::span<const KernelTime> run, bool as_json) {
  (as_json ? print_json : print_table)(report, run);
}

}  // namespace heddle::tools
