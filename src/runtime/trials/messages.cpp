#include "runtime/trials/messages.h"

#include <array>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace heddle {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelCounters, sectors_read, sectors_written, bank_conflicts,
                                   instructions, matrix_instructions, shared_bytes_read, shared_bytes_written)

namespace runtime::trials {

using Json = nlohmann::json;

constexpr std::array<std::string_view, 5> outcome_names{"ok", "failed", "wrong", "crashed", "hung"};

std::string_view name_of(Outcome outcome) { return outcome_names.at(static_cast<size_t>(outcome)); }

static void to_json(Json& json, Outcome outcome) { json = name_of(outcome); }
static void from_json(const Json& json, Outcome& outcome) {
  const auto* name = std::ranges::find(outcome_names, json.get<std::string>());
  outcome =
      name == outcome_names.end() ? Outcome::failed : static_cast<Outcome>(name - outcome_names.begin());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload, is_constant, sizes, largest_integer, cold_bytes, tolerance)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, kernel, packers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, kind, entries, workload, device, threads, rounds, warm_ups, runs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, outcome, problem, seconds, counters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, outcome, ratio, error, rounds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bundle::Candidate, entry, choices, features, trace, timing)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bundle::Kernel, key, name, launches, workload, candidates, is_timed,
                                   default_seconds, winner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bundle, version, id, target, database_target, conditions, kernels)

namespace {

/// On one line. A problem may quote a path that is not UTF-8.
std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

template <class Message>
void parse(std::string_view text, Message& message) try {
  const Json json = Json::parse(text);
  if (const int version = json.value("version", format_version); version != format_version)
    fail("it is in format {}, and this program reads format {}", version, format_version);
  json.get_to(message);
} catch (const Json::exception& error) {
  fail("{}", error.what());
}

}  // namespace

std::string encode(const Request& request) { return to_text(request); }
std::string encode(const Reply& reply) { return to_text(reply); }
std::string encode(const Bundle& bundle) { return to_text(bundle); }
void decode(std::string_view text, Request& request) { parse(text, request); }
void decode(std::string_view text, Reply& reply) { parse(text, reply); }
void decode(std::string_view text, Bundle& bundle) { parse(text, bundle); }

}  // namespace runtime::trials
}  // namespace heddle
