#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "heddle/array.h"

namespace heddle::runtime {

inline std::string_view bytes_of(const Array& array) {
  return {static_cast<const char*>(array.data()), array.bytes()};
}

/// Owns a file descriptor. A negative one stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  /// False, with `errno` set, unless every byte was written.
  bool write_at(size_t offset, std::string_view bytes) const;
  /// Throws, and calls the file `name`, unless every byte was read.
  void read_at(size_t offset, std::span<char> bytes, std::string_view name) const;

 private:
  int number_;
};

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
