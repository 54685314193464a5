#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "heddle/array.h"

/// The files that a model lies in.
namespace heddle::importer {

/// A regular file, open for reading. Throws if it is missing, or is a Git LFS pointer instead of the data.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int descriptor() const { return descriptor_; }
  int64_t size() const { return size_; }
  /// Enough of its first bytes to tell what kind of file it is.
  std::string start() const;

 private:
  InputFile(const std::filesystem::path& path, int descriptor);

  int descriptor_ = -1;
  int64_t size_ = 0;
};

/// A tensor that lies in a file beside the model, as `entries` (location, offset, length) describe. A large
/// one gets a mapping of its own, which goes when the array does.
Array load_external(const std::filesystem::path& model, const std::map<std::string, std::string>& entries,
                    DType dtype, const std::vector<int64_t>& shape);

}  // namespace heddle::importer
