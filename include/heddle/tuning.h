#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

/// What a tuning session found. `tune` itself is in <heddle/heddle.h>.
namespace heddle {

/// One distinct kernel.
struct TunedKernel {
  std::string name;
  std::vector<std::string> nodes;  ///< Those of its first launch.
  int64_t launches = 0;
  double share = 0;        ///< Of the model's time with the default schedules.
  int64_t candidates = 0;  ///< That this call tried.
  int64_t failures = 0;    ///< Those among them that did not compile, crashed, hung or were wrong.
  double speedup = 1;
  std::string schedule = "default";        ///< As `KernelReport` will say.
  std::map<std::string, int64_t> choices;  ///< The rule's parameters that differ from their defaults.
};

struct TuningReport {
  std::string target;
  std::string device;   ///< Or "bundle", if the candidates were for a runner.
  double seconds = 0;   ///< That the session took.
  int64_t resumed = 0;  ///< Candidates that earlier sessions had tried.
  double speedup = 1;
  /// The time of all the kernels in one run of the whole model. Both are 0 unless it was timed.
  double default_seconds = 0;
  double tuned_seconds = 0;
  std::vector<TunedKernel> kernels;  ///< By falling share.
};

std::string to_json(const TuningReport& report);
/// A table, and a line or two of totals.
std::string to_text(const TuningReport& report);

}  // namespace heddle
