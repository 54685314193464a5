#include "heddle/report.h"

#include <nlohmann/json.hpp>

#include "runtime/file.h"
#include "support/error.h"

namespace heddle {
namespace {

using Json = nlohmann::ordered_json;

/// Names come from the model, and need not be valid UTF-8.
std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

Json describe(const KernelReport& kernel) {
  return {{"name", kernel.name},   {"nodes", kernel.nodes}, {"modules", kernel.modules},
          {"flops", kernel.flops}, {"bytes", kernel.bytes}, {"schedule", kernel.schedule}};
}

}  // namespace

std::string to_json(const Report& report) {
  Json kernels = Json::array();
  for (const KernelReport& kernel : report.kernels) kernels.push_back(describe(kernel));
  Json collectives = Json::array();
  for (const auto& [kind, bytes, cause] : report.collectives)
    collectives.push_back({{"kind", kind}, {"bytes", bytes}, {"cause", cause}});
  nlohmann::json shardings = nlohmann::json::object();  // An ordered one takes quadratic time to fill.
  for (const auto& [value, sharding] : report.sharding.values) shardings[value] = sharding;
  return to_text(
      {{"target", report.target},
       {"kernels", kernels},
       {"memory",
        {{"weight_bytes", report.memory.weight_bytes},
         {"state_bytes", report.memory.state_bytes},
         {"arena_bytes", report.memory.arena_bytes},
         {"lower_bound_bytes", report.memory.lower_bound_bytes},
         {"streamed_bytes", 0},
         {"windows", Json::array()}}},
       {"collectives", collectives},
       {"sharding",
        {{"ranks", report.sharding.ranks}, {"mesh", report.sharding.mesh}, {"values", shardings}}}});
}

void save_trace(const std::filesystem::path& path, const Report& report, std::span<const KernelTime> times) {
  if (times.size() != report.kernels.size()) {
    fail("the report has {} kernels, but there are times for {}", report.kernels.size(), times.size());
  }
  constexpr double microseconds_per_second = 1e6;
  Json events = Json::array();
  for (size_t i = 0; i < times.size(); ++i) {
    events.push_back({{"name", report.kernels[i].name},
                      {"cat", "kernel"},
                      {"ph", "X"},
                      {"ts", times[i].start_seconds * microseconds_per_second},
                      {"dur", times[i].seconds * microseconds_per_second},
                      {"pid", 0},
                      {"tid", 0},
                      {"args", describe(report.kernels[i])}});
  }
  runtime::AtomicFile file(path);
  file.append(to_text({{"traceEvents", events}}) + '\n');
  file.commit();
}

}  // namespace heddle
