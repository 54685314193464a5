#pragma once

#include <string_view>

#include "support/error.h"

namespace heddle {

/// A clone made without Git LFS has a few lines of text in place of each large file.
inline void refuse_lfs_pointer(std::string_view name, std::string_view start_of_file) {
  if (start_of_file.starts_with("version https://git-lfs"))
    fail("\"{}\" is a Git LFS pointer; fetch the real file with `git lfs pull`", name);
}

}  // namespace heddle
