#pragma once

#include <filesystem>

namespace heddle::tuning {

/// `heddle-worker`: $HEDDLE_WORKER if that is set, or else beside the program or Python extension that holds
/// this code, where the build put it, or on the PATH. Throws if there is none.
std::filesystem::path find_worker_program();

}  // namespace heddle::tuning
