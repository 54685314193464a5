#include "bench.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <numeric>

#include "command_line.h"
#include "counters.h"
#include "inspect.h"
#include "random_inputs.h"

namespace heddle::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr size_t fewest_runs = 5;
constexpr size_t most_runs = 10'000;
/// Processes must all make equally many runs, so their own clocks cannot decide.
constexpr size_t runs_of_each_process = 30;

double billions_per_second(int64_t count, double seconds) {
  return seconds > 0 ? static_cast<double>(count) / seconds / 1e9 : 0;
}

void print_json(const Report& report, const Measurements& measured) {
  auto json = nlohmann::ordered_json::parse(to_json(report));
  json["device"] = measured.device;
  json["threads"] = measured.threads;
  json["runs"] = measured.latencies.size();
  json["latency_ms"] = {{"median", 1e3 * quantile(measured.latencies, 0.5)},
                        {"min", 1e3 * quantile(measured.latencies, 0)},
                        {"p90", 1e3 * quantile(measured.latencies, 0.9)}};
  for (size_t step = 0; step < report.kernels.size(); ++step) {
    const double seconds = measured.kernel_seconds[step];
    json["kernels"][step].update({{"time_ms", 1e3 * seconds},
                                  {"gflop_per_s", billions_per_second(report.kernels[step].flops, seconds)},
                                  {"gb_per_s", billions_per_second(report.kernels[step].bytes, seconds)}});
  }
  fmt::print("{}\n", json.dump(2));
}

void print_table(const Report& report, const Measurements& measured) {
  const double total_seconds = std::reduce(measured.kernel_seconds.begin(), measured.kernel_seconds.end());
  const size_t width = name_column_width(report);
  fmt::print("{:>4}  {:<{}}  {:>9}  {:>6}  {:>8}  {:>7}  nodes\n", "step", "kernel", width, "ms", "share",
             "GFLOP/s", "GB/s");
  int64_t flops = 0;
  for (size_t step = 0; step < report.kernels.size(); ++step) {
    const KernelReport& kernel = report.kernels[step];
    const double seconds = measured.kernel_seconds[step];
    fmt::print("{:>4}  {:<{}}  {:>9.3f}  {:>5.1f}%  {:>8.1f}  {:>7.1f}  {}\n", step, kernel.name, width,
               1e3 * seconds, 100 * seconds / total_seconds, billions_per_second(kernel.flops, seconds),
               billions_per_second(kernel.bytes, seconds), abbreviate_nodes(kernel));
    flops += kernel.flops;
  }
  const double median = quantile(measured.latencies, 0.5);
  const std::string where = measured.device == "cpu" ? fmt::format("threads: {}", measured.threads)
                                                     : "with copies to and from " + measured.device;
  fmt::print("\nlatency {:.3f} ms (median of {} runs; min {:.3f}, p90 {:.3f}), {:.1f} GFLOP/s, {}\n",
             1e3 * median, measured.latencies.size(), 1e3 * quantile(measured.latencies, 0),
             1e3 * quantile(measured.latencies, 0.9), billions_per_second(flops, median), where);
}

}  // namespace

double quantile(std::vector<double> samples, double fraction) {
  const auto nth = samples.begin() + std::lround(fraction * static_cast<double>(samples.size() - 1));
  std::ranges::nth_element(samples, nth);
  return *nth;
}

Measurements measure(const Module& module, Context& context, const Arrays& inputs, double seconds) {
  Measurements measured{
      .device = context.device(), .threads = context.threads(), .last_run = context.profile(inputs)};
  std::vector<std::vector<double>> samples(measured.last_run.size());
  const auto deadline = Clock::now() + Seconds(seconds);
  const auto& latencies = measured.latencies;
  const bool has_peers = context.device() != "emulator" && module.report().sharding.ranks > 1;
  const auto is_enough = [&](size_t runs) {
    if (has_peers) return runs == runs_of_each_process;
    return runs >= fewest_runs && (runs == most_runs || Clock::now() >= deadline);
  };
  const auto seconds_of = [&](const auto& run) {
    context.reset();  // Or state that grows would leave its range.
    const auto start = Clock::now();
    run();
    return Seconds(Clock::now() - start).count();
  };
  while (!is_enough(latencies.size())) {
    double latency = seconds_of([&] { measured.last_run = context.profile(inputs); });
    // A card's timers slow the run, and keep it from being replayed as a graph.
    if (measured.device != "cpu") latency = seconds_of([&] { context.run(inputs); });
    measured.latencies.push_back(latency);
    for (size_t step = 0; step < samples.size(); ++step)
      samples[step].push_back(measured.last_run[step].seconds);
  }
  for (const std::vector<double>& times : samples) measured.kernel_seconds.push_back(quantile(times, 0.5));
  return measured;
}

void bench(const Module& module, const Arrays& given, const RunOptions& run_options,
           const BenchOptions& options) {
  Context context = module.context(run_options);
  const Arrays inputs = with_random_inputs(module, context, given);
  if (context.device() == "emulator") {
    if (!options.trace_path.empty()) throw UsageError("the emulator has no times to put in a trace");
    const std::vector<KernelTime> run = context.profile(inputs);
    if (const Report report = module.report(); report.target.starts_with("cpu")) {
      throw UsageError(fmt::format("emulated CPU ranks have no counters; to time them, use `mpirun -np {}`",
                                   report.sharding.ranks));
    }
    print_counters(module.report(), run, options.json);
    return;
  }
  const Measurements measured = measure(module, context, inputs, options.seconds);
  if (module.rank() != 0) return;
  const Report report = module.report();
  if (!options.trace_path.empty()) save_trace(options.trace_path, report, measured.last_run);
  if (options.json) {
    print_json(report, measured);
  } else {
    print_table(report, measured);
  }
}

}  // namespace heddle::tools
