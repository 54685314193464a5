#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/file.h"

/// The outer layer of a module file: a header, aligned blobs, and a manifest that is just bytes here.
namespace heddle::runtime {

inline constexpr uint32_t module_format_version = 2;

/// A run of bytes in the file, with a checksum for each chunk of it.
struct Blob {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::vector<uint64_t> checksums;
};

class ContainerWriter {
 public:
  explicit ContainerWriter(const std::filesystem::path& path);

  /// Writes straight from `bytes`, with no copy in memory.
  Blob append(std::string_view bytes);
  /// Writes the manifest, and only then puts the file in place.
  void commit(std::string_view manifest);

 private:
  void align();

  AtomicFile file_;
};

class ContainerReader {
 public:
  /// Maps the file, and checks its header and the manifest's checksum.
  explicit ContainerReader(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  std::string_view manifest() const { return manifest_; }

  /// The blob's bytes in place, untouched and so unverified. The array keeps the mapping alive.
  Array view(const Blob& blob) const;
  /// The blob's bytes in place, after checking each chunk.
  std::string_view read(const Blob& blob) const;
  /// Copies the blob without touching the mapping, and checks each chunk while it is still in cache.
  void read_into(const Blob& blob, void* to) const;

  /// Throws the error for a damaged file unless `holds`.
  void require(bool holds, std::string_view damage) const;

 private:
  std::string name_;
  Descriptor descriptor_;
  Array file_;
  std::string_view manifest_;
};

}  // namespace heddle::runtime
