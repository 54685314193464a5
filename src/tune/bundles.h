#pragma once

#include <filesystem>

#include "heddle/tuning.h"

namespace heddle::tuning {

/// Adds what a runner measured to a database. `results` is the bundle's folder, or the file of results in it.
TuningReport import_results(const std::filesystem::path& results, const std::filesystem::path& database);

}  // namespace heddle::tuning
