#include "driver/cache/cache.h"

#include <utility>

#include "driver/cache/hasher.h"
#include "driver/cache/key.h"
#include "driver/cache/store.h"
#include "driver/machine_code.h"
#include "support/progress.h"

namespace heddle {

CacheInfo describe_cache() { return driver::Store().describe(); }
void clear_cache() { driver::Store().clear(); }

runtime::Program driver::find_or_build_program(relay::Graph graph, const CompileOptions& options) {
  if (!options.cache || !options.dump_dir.empty()) return build_program(std::move(graph), options);
  const Store store;
  if (!store.is_enabled()) return build_program(std::move(graph), options);
  report_progress("looking in the cache");
  const Target target = resolve_target(options.target);
  const auto surroundings = digest_of_surroundings(options, target);
  const auto request = digest_of_request(graph, options, target);
  if (!surroundings || !request) return build_program(std::move(graph), options);

  Hasher key;
  key.add(*surroundings);
  key.add(*request);
  if (std::optional<runtime::Program> found = store.find(key.digest())) return *std::move(found);

  // A hit could not repeat a warning, so a compile that gives one is not stored.
  bool has_warned = false;
  CompileOptions listening = options;
  listening.on_warning = [&](const std::string& warning) {
    has_warned = true;
    warn(options, warning);
  };
  runtime::Program program = build_program(std::move(graph), listening);
  if (!has_warned && digest_of_surroundings(options, target) == surroundings) {
    report_progress("storing in the cache");
    store.add(key.digest(), program);
  }
  return program;
}

}  // namespace heddle
