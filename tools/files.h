#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace heddle::tools {

/// Makes its parents too.
void make_folder(const std::filesystem::path& folder);

std::string read_file(const std::filesystem::path& path);

/// On failure, whatever was at `path` stays as it was.
void write_text(const std::filesystem::path& path, std::string_view text);

}  // namespace heddle::tools
