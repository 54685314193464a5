#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "heddle/array.h"
#include "support/descriptor.h"

namespace heddle::runtime {

inline std::string_view bytes_of(const Array& array) {
  return {static_cast<const char*>(array.data()), array.bytes()};
}

/// The result is not open if that fails.
Descriptor open_to_read(const std::filesystem::path& path);
/// A file in the temporary folder that has no name, and so goes when it is closed.
Descriptor open_scratch_file();

/// A whole file as a read-only array of bytes. Pages are read when they are first touched.
Array map_file(const std::filesystem::path& path);
Array map_file(const std::filesystem::path& path, const Descriptor& file);

/// A file that appears under its name whole, at `commit`, or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  size_t size() const { return size_; }
  void append(std::string_view bytes);
  void overwrite(size_t offset, std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string name_;  ///< As the caller spelled it.
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  Descriptor descriptor_;
  size_t size_ = 0;
};

}  // namespace heddle::runtime
