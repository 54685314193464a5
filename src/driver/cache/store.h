#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "heddle/heddle.h"
#include "runtime/program.h"

namespace heddle::driver {

/// A folder of module files, named by their keys. It needs no lock: a file appears whole or not at all, never
/// changes, and stays readable by whoever has it open. Other files in the folder are left alone.
class Store {
 public:
  /// The one that the environment names. Throws only if the size that it gives is malformed.
  Store();

  bool is_enabled() const { return !folder_.empty() && limit_bytes_ > 0; }

  /// Nothing if the entry is missing or damaged. The program's weights view the file.
  std::optional<runtime::Program> find(const std::string& key) const;
  /// Drops the entries that have been unused for longest, to make room. If the disk refuses, nothing is
  /// stored.
  void add(const std::string& key, const runtime::Program& program) const;

  CacheInfo describe() const;
  void clear() const;

 private:
  struct File {
    std::filesystem::path path;
    int64_t bytes = 0;
    std::filesystem::file_time_type last_use;
    bool is_finished = false;
  };

  std::filesystem::path path_of(const std::string& key) const;
  /// Newest first.
  std::vector<File> list() const;
  void shrink_to(int64_t bytes) const;

  std::filesystem::path folder_;
  int64_t limit_bytes_ = 0;
};

}  // namespace heddle::driver
