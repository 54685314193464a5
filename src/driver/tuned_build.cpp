// Compiling with a tuning database.

#include "driver/machine_code.h"
#include "driver/pipeline.h"
#include "relay/graph.h"
#include "support/error.h"

namespace heddle::driver {
namespace {

bool uses_records(const CompileOptions& options) {
  if (options.require_tuned && options.tuning_db.empty()) fail("require_tuned needs a tuning_db");
  if (options.require_tuned && !options.optimize)
    fail("require_tuned needs optimize, since plain loops are not tuned");
  return options.optimize && !options.tuning_db.empty();
}

}  // namespace

runtime::Program build_program(relay::Graph graph, const CompileOptions& options) {
  if (!uses_records(options)) {
    return build_program(std::move(graph), options, [](const tuning::Task& task) {
      return std::pair(task.with({}), name_of(tuning::Origin::untuned));
    });
  }
  tuning::Records records(options.tuning_db, resolve_target(options.target));
  runtime::Program program = build_program(std::move(graph), options,
                                           [&](const tuning::Task& task) { return records.schedule(task); });
  for (const std::string& warning : records.finish(program, options.require_tuned)) warn(options, warning);
  return program;
}

void settle_tuning_db(CompileOptions& options) {
  if (!uses_records(options)) return;
  if (std::error_code error; std::filesystem::exists(options.tuning_db, error))
    tuning::Database(options.tuning_db, tuning::Database::Access::read).records();
  options.tuning_db = std::filesystem::absolute(options.tuning_db);
}

}  // namespace heddle::driver
