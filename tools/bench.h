#pragma once

#include <string>
#include <vector>

#include "heddle/runtime.h"

namespace heddle::tools {

struct BenchOptions {
  double seconds = 2;
  bool json = false;
  std::string trace_path;
};

/// In seconds.
struct Measurements {
  std::string device;
  int threads = 1;
  std::vector<double> latencies;       ///< Of each whole run.
  std::vector<double> kernel_seconds;  ///< The median for each kernel.
  std::vector<KernelTime> last_run;
};

/// Runs the module again and again, for about that long.
Measurements measure(const Module& module, Context& context, const Arrays& inputs, double seconds);
double quantile(std::vector<double> samples, double fraction);

/// Prints the module's latency and the time of each kernel, or in the emulator their counters. Inputs that
/// are not given are random.
void bench(const Module& module, const Arrays& given, const RunOptions& run_options,
           const BenchOptions& options);

}  // namespace heddle::tools
