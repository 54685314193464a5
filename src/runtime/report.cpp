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

Json describe(const MemoryReport& memory) {
  Json windows = Json::array();
  for (const auto& [operand, start, use, bytes, copy_bytes] : memory.windows)
    windows.push_back(
        {{"operand", operand}, {"start", start}, {"use", use}, {"bytes", bytes}, {"copy_bytes", copy_bytes}});
  return {{"weight_bytes", memory.weight_bytes},
          {"state_bytes", memory.state_bytes},
          {"arena_bytes", memory.arena_bytes},
          {"lower_bound_bytes", memory.lower_bound_bytes},
          {"peak_bytes", memory.peak_bytes},
          {"limit_bytes", memory.limit_bytes ? Json(*memory.limit_bytes) : Json()},
          {"resident_weight_bytes", memory.resident_weight_bytes},
          {"streamed_bytes", memory.streamed_bytes},
          {"prefetched_bytes", memory.prefetched_bytes},
          {"evicted_bytes", memory.evicted_bytes},
          {"predicted_stall_seconds", memory.predicted_stall_seconds},
          {"windows", windows}};
}

/// The rows of a trace.
enum class Track : uint8_t { kernels, prefetches, evictions };

Json trace_event(const std::string& name, const char* category, const auto& time, Track track,
                 const Json& args) {
  constexpr double microseconds_per_second = 1e6;
  return {{"name", name},
          {"cat", category},
          {"ph", "X"},
          {"ts", time.start_seconds * microseconds_per_second},
          {"dur", time.seconds * microseconds_per_second},
          {"pid", 0},
          {"tid", static_cast<int>(track)},
          {"args", args}};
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
       {"variants", report.variants},
       {"precision", report.precision},
       {"kernels", kernels},
       {"memory", describe(report.memory)},
       {"collectives", collectives},
       {"sharding",
        {{"ranks", report.sharding.ranks}, {"mesh", report.sharding.mesh}, {"values", shardings}}}});
}

void save_trace(const std::filesystem::path& path, const Report& report, std::span<const KernelTime> times) {
  if (times.size() != report.kernels.size()) {
    fail("the report has {} kernels, but there are times for {}", report.kernels.size(), times.size());
  }
  Json events = Json::array();
  for (size_t i = 0; i < times.size(); ++i) {
    events.push_back(
        trace_event(report.kernels[i].name, "kernel", times[i], Track::kernels, describe(report.kernels[i])));
    for (const CopyTime& copy : times[i].copies) {
      const Track track = !copy.is_background ? Track::kernels
                          : copy.is_eviction  ? Track::evictions
                                              : Track::prefetches;
      events.push_back(trace_event((copy.is_eviction ? "evict " : "fetch ") + copy.operand, "copy", copy,
                                   track, {{"bytes", copy.bytes}}));
    }
  }
  runtime::AtomicFile file(path);
  file.append(to_text({{"traceEvents", events}}) + '\n');
  file.commit();
}

}  // namespace heddle
