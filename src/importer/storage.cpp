#include "importer/storage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "support/dtype.h"
#include "support/error.h"
#include "support/lfs.h"
#include "support/system_error.h"

namespace heddle::importer {
namespace {

namespace fs = std::filesystem;

/// Smaller tensors are read instead, since a process may hold only so many mappings.
constexpr int64_t least_mapped_bytes = 256 << 10;

fs::path without_links(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(path, error);
  if (error) fail("cannot open \"{}\": {}", path.string(), error.message());
  return resolved;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// The folder that a link leads to, before any further link. Empty if the path is no link.
fs::path linked_folder(const fs::path& link) {
  std::error_code error;
  const fs::path target = fs::read_symlink(link, error);
  return error ? fs::path() : without_links((link.parent_path() / target).parent_path());
}

/// In a model hub's cache, the model and its data are links into one folder of blobs. Those may be links in
/// turn, to "blobs/<two digits>/<hash>" in a store that all repositories share.
bool is_in_hub_cache(const fs::path& model, const fs::path& link, const fs::path& data) {
  const fs::path blobs = linked_folder(model);
  if (blobs.empty() || blobs != linked_folder(link)) return false;
  return data.parent_path() == blobs || data.parent_path().parent_path().filename() == "blobs";
}

fs::path locate(const fs::path& model, const std::string& location) {
  const fs::path folder = without_links(fs::absolute(model).parent_path());
  const fs::path named = (folder / location).lexically_normal();
  if (fs::path(location).is_relative() && lies_in(named, folder)) {
    fs::path data = without_links(named);
    if (lies_in(data, folder) || lies_in(data, without_links(fs::absolute(model)).parent_path()) ||
        is_in_hub_cache(fs::absolute(model), named, data))
      return data;
  }
  fail("external data \"{}\" lies outside the model's folder", location);
}

int64_t number_in(const std::map<std::string, std::string>& entries, const std::string& key, int64_t absent) {
  const auto found = entries.find(key);
  if (found == entries.end()) return absent;
  const std::string& text = found->second;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0)
    fail("external data has the {} \"{}\"", key, text);
  return number;
}

Array read_range(const InputFile& file, int64_t offset, DType dtype, const std::vector<int64_t>& shape) {
  Array array(dtype, shape);
  for (std::span rest(static_cast<char*>(array.data()), array.bytes()); !rest.empty();) {
    const ssize_t count = pread(file.descriptor(), rest.data(), rest.size(), offset);
    if (count <= 0)
      fail("cannot read external data: {}", count == 0 ? "the file shrank" : last_system_error());
    rest = rest.subspan(count);
    offset += count;
  }
  return array;
}

Array map_range(const InputFile& file, int64_t offset, int64_t bytes, DType dtype,
                const std::vector<int64_t>& shape) {
  const int64_t slack = offset % sysconf(_SC_PAGESIZE);
  const size_t length = slack + bytes;
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file.descriptor(), offset - slack);
  if (start == MAP_FAILED) fail("cannot map external data: {}", last_system_error());
  const std::shared_ptr<void> mapping(start, [length](void* address) { munmap(address, length); });
  return {dtype, shape, static_cast<char*>(start) + slack, mapping};
}

}  // namespace

InputFile::InputFile(const fs::path& path, int descriptor) : descriptor_(descriptor) {
  if (descriptor_ < 0) fail("cannot open \"{}\": {}", path.string(), last_system_error());
}

// Once the other constructor has returned, a failure closes the file.
InputFile::InputFile(const fs::path& path)
    : InputFile(path, open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode))
    fail("\"{}\" is not a regular file", path.string());
  size_ = status.st_size;
  refuse_lfs_pointer(path.string(), start());
}

std::string InputFile::start() const {
  std::string bytes(64, '\0');
  bytes.resize(std::max<ssize_t>(pread(descriptor_, bytes.data(), bytes.size(), 0), 0));
  return bytes;
}

InputFile::~InputFile() { close(descriptor_); }

Array load_external(const fs::path& model, const std::map<std::string, std::string>& entries, DType dtype,
                    const std::vector<int64_t>& shape) {
  const auto location = entries.find("location");
  if (location == entries.end() || location->second.empty()) fail("external data has no location");
  const fs::path path = locate(model, location->second);
  if (std::error_code ignored; !fs::exists(path, ignored))
    fail("external data \"{}\" is missing; it belongs beside the model", location->second);
  const InputFile file(path);

  const auto bytes = static_cast<int64_t>(Array(dtype, shape, nullptr).bytes());
  const int64_t offset = number_in(entries, "offset", 0);
  // Some exporters write 0 for a length that they leave out.
  if (const int64_t length = number_in(entries, "length", 0); length != 0 && length != bytes)
    fail("{} needs {} bytes, but its external data has {}", describe_type(dtype, shape), bytes, length);
  if (bytes > file.size() - offset) {
    fail("external data \"{}\" is truncated: it has {} bytes, but {} are needed from offset {}",
         location->second, file.size(), bytes, offset);
  }
  const bool is_aligned = offset % static_cast<int64_t>(size_of(dtype)) == 0;
  return bytes >= least_mapped_bytes && is_aligned ? map_range(file, offset, bytes, dtype, shape)
                                                   : read_range(file, offset, dtype, shape);
}

}  // namespace heddle::importer
