#pragma once

#include <filesystem>

#include "heddle/runtime.h"

/// The half of tuning that needs only the runtime: checking and timing candidates. Link `Heddle::runtime`.
namespace heddle {

/// Checks and times a bundle that `tune` wrote, and leaves `results.json` in it for `import_tuning`. A second
/// call goes on where an interrupted one stopped. `worker` is `heddle-run` or `heddle-worker`.
void time_bundle(const std::filesystem::path& folder, const std::filesystem::path& worker,
                 const RunOptions& options = {});

/// What those two programs do when they are called as `PROGRAM --worker FOLDER`. Returns the exit status.
int serve_trials(const std::filesystem::path& folder);

}  // namespace heddle
