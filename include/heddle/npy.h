#pragma once

#include <filesystem>

#include "heddle/array.h"

/// NumPy's file format for one array.
namespace heddle {

/// Reads any version of the format, in either byte order and either axis order.
Array load_npy(const std::filesystem::path& path);
/// The same, from the bytes of a file.
Array parse_npy(std::string_view bytes);

/// On failure, whatever was at `path` stays as it was.
void save_npy(const std::filesystem::path& path, const Array& array);

}  // namespace heddle
