#include <algorithm>
#include <nlohmann/json.hpp>

#include "heddle/tuning.h"
#include "support/error.h"

namespace heddle {
namespace {

std::string describe_outcome(const TuningReport& report) {
  if (report.device == "bundle")
    return "time them with `heddle-run --tune`, and import its results with `heddle tune --results`";
  if (report.device == "emulator")
    return fmt::format("estimated at {:.2f}x from the emulator's counters; nothing was timed",
                       report.speedup);
  if (report.default_seconds == 0) return fmt::format("{:.2f}x as fast, kernel by kernel", report.speedup);
  return fmt::format("{:.2f}x as fast as a whole: {:.3f} ms by default, {:.3f} ms tuned", report.speedup,
                     1e3 * report.default_seconds, 1e3 * report.tuned_seconds);
}

}  // namespace

std::string to_json(const TuningReport& report) {
  using Json = nlohmann::ordered_json;
  Json kernels = Json::array();
  for (const TunedKernel& kernel : report.kernels) {
    kernels.push_back({{"name", kernel.name},
                       {"nodes", kernel.nodes},
                       {"launches", kernel.launches},
                       {"share", kernel.share},
                       {"candidates", kernel.candidates},
                       {"failures", kernel.failures},
                       {"speedup", kernel.speedup},
                       {"schedule", kernel.schedule},
                       {"choices", kernel.choices}});
  }
  const Json json{{"target", report.target},
                  {"device", report.device},
                  {"seconds", report.seconds},
                  {"resumed", report.resumed},
                  {"speedup", report.speedup},
                  {"default_seconds", report.default_seconds},
                  {"tuned_seconds", report.tuned_seconds},
                  {"kernels", kernels}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

std::string to_text(const TuningReport& report) {
  size_t width = 6;
  int64_t candidates = 0;
  int64_t failures = 0;
  for (const TunedKernel& kernel : report.kernels) {
    width = std::max(width, kernel.name.size());
    candidates += kernel.candidates;
    failures += kernel.failures;
  }
  std::string text =
      fmt::format("{:<{}}  launches   share  tried  speedup  schedule   choices\n", "kernel", width);
  for (const TunedKernel& kernel : report.kernels) {
    const auto describe = [](const auto& choice) {
      return fmt::format("{}={}", choice.first, choice.second);
    };
    text += fmt::format("{:<{}}  {:>8}  {:>5.1f}%  {:>5}  {:>6.2f}x  {:<9}  {}", kernel.name, width,
                        kernel.launches, 100 * kernel.share, kernel.candidates, kernel.speedup,
                        kernel.schedule, join(kernel.choices, describe, " "));
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  text += fmt::format("\n{} candidates", candidates);
  if (report.seconds > 0) text += fmt::format(" in {:.1f} s", report.seconds);
  if (failures > 0) text += fmt::format(", of which {} failed", failures);
  if (report.resumed > 0) text += fmt::format(", after {} from earlier sessions", report.resumed);
  return text + '\n' + describe_outcome(report) + '\n';
}

}  // namespace heddle
