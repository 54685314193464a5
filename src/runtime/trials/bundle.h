#pragma once

#include <filesystem>

#include "runtime/trials/messages.h"

namespace heddle::runtime::trials {

/// A bundle is a folder with the first of these files and its entries' modules. The runner adds the second.
inline constexpr const char* candidates_file = "candidates.json";
inline constexpr const char* results_file = "results.json";

Bundle read_bundle(const std::filesystem::path& file);
void write_bundle(const std::filesystem::path& file, const Bundle& bundle);

}  // namespace heddle::runtime::trials
