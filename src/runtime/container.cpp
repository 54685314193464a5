#include "runtime/container.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>
#include <fstream>

#include "heddle/runtime.h"
#include "support/error.h"
#include "support/math.h"
#include "support/progress.h"

namespace heddle::runtime {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are mapped as they are stored");

using Magic = std::array<char, 8>;
constexpr Magic magic{'\x89', 'H', 'E', 'D', 'D', 'L', 'E', '\n'};
constexpr size_t chunk_bytes = size_t{1} << 20;

struct Header {
  Magic magic;
  uint64_t version;
  uint64_t manifest_offset;  ///< The manifest runs from here to the end of the file.
  uint64_t manifest_size;
  uint64_t manifest_checksum;
};
using HeaderBytes = std::array<char, sizeof(Header)>;

uint64_t checksum_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::vector<uint64_t> chunk_checksums(std::string_view bytes) {
  std::vector<uint64_t> checksums;
  for (size_t at = 0; at < bytes.size(); at += chunk_bytes) {
    checksums.push_back(checksum_of(bytes.substr(at, chunk_bytes)));
  }
  return checksums;
}

std::string describe_bad_checksum(const Blob& blob) {
  return fmt::format("the {} bytes at offset {} fail their checksum", blob.size, blob.offset);
}

}  // namespace

ContainerWriter::ContainerWriter(const std::filesystem::path& path) : file_(path) {
  file_.append(std::string(sizeof(Header), '\0'));
}

void ContainerWriter::align() {
  const auto size = static_cast<int64_t>(file_.size());
  file_.append(std::string(round_up(size, buffer_alignment) - size, '\0'));
}

Blob ContainerWriter::append(std::string_view bytes) {
  check_for_interruption();
  align();
  Blob blob{.offset = file_.size(), .size = bytes.size(), .checksums = chunk_checksums(bytes)};
  file_.append(bytes);
  return blob;
}

void ContainerWriter::commit(std::string_view manifest) {
  align();
  const auto header = std::bit_cast<HeaderBytes>(
      Header{magic, module_format_version, file_.size(), manifest.size(), checksum_of(manifest)});
  file_.append(manifest);
  file_.overwrite(0, {header.data(), header.size()});
  file_.commit();
}

ContainerReader::ContainerReader(const std::filesystem::path& path)
    : name_(path.string()), descriptor_(open_to_read(path)), file_(map_file(path, descriptor_)) {
  const std::string_view bytes = bytes_of(file_);
  if (!bytes.starts_with({magic.data(), magic.size()})) {
    fail("\"{}\" is not a Heddle module; `heddle compile` makes one from an ONNX file", name_);
  }
  require(bytes.size() >= sizeof(Header), "it is truncated");
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version != module_format_version) {
    fail("\"{}\" is in module format {}, but this runtime reads format {}; compile the model again", name_,
         header.version, module_format_version);
  }
  require(header.manifest_offset <= bytes.size(), "it is truncated");
  manifest_ = bytes.substr(header.manifest_offset);
  require(manifest_.size() >= header.manifest_size, "it is truncated");
  require(header.manifest_offset % buffer_alignment == 0 && manifest_.size() == header.manifest_size &&
              checksum_of(manifest_) == header.manifest_checksum,
          "its manifest fails its checksum");
}

Array ContainerReader::view(const Blob& blob) const {
  require(blob.offset % buffer_alignment == 0 && blob.offset <= file_.bytes() &&
              blob.size <= file_.bytes() - blob.offset,
          "its manifest points outside it");
  return {DType::u8,
          {static_cast<int64_t>(blob.size)},
          static_cast<char*>(file_.data()) + blob.offset,
          std::make_shared<Array>(file_)};
}

std::string_view ContainerReader::read(const Blob& blob) const {
  const std::string_view bytes = bytes_of(view(blob));
  require(chunk_checksums(bytes) == blob.checksums, describe_bad_checksum(blob));
  return bytes;
}

void ContainerReader::read_into(const Blob& blob, void* to) const {
  for (size_t at = 0, chunk = 0; at < blob.size; at += chunk_bytes, ++chunk) {
    const std::span bytes(static_cast<char*>(to) + at, std::min<size_t>(chunk_bytes, blob.size - at));
    descriptor_.read_at(blob.offset + at, bytes, name_);
    if (chunk >= blob.checksums.size() || checksum_of({bytes.data(), bytes.size()}) != blob.checksums[chunk])
      require(false, describe_bad_checksum(blob));
  }
}

void ContainerReader::require(bool holds, std::string_view damage) const {
  if (!holds) fail("\"{}\" is damaged: {}", name_, damage);
}

}  // namespace heddle::runtime

bool heddle::is_module_file(const std::filesystem::path& path) {
  std::error_code error;
  runtime::Magic start{};
  return is_regular_file(path, error) &&
         std::ifstream(path, std::ios::binary).read(start.data(), start.size()) && start == runtime::magic;
}
