#include "runtime/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <random>

#include "support/error.h"
#include "support/lfs.h"
#include "support/system_error.h"

namespace heddle::runtime {
namespace {

namespace fs = std::filesystem;

/// The file that writing to `path` should replace: a link's target, never the link or a device.
fs::path file_to_replace(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error)) {
    // A loop of links is an error, and any other chain ends.
    if (error || !fs::is_symlink(path, error)) return path;
    return file_to_replace(path.parent_path() / fs::read_symlink(path));
  }
  if (!fs::is_regular_file(path, error)) fail("cannot write \"{}\": it is not a regular file", path.string());
  fs::path target = fs::canonical(path, error);
  return error ? path : target;
}

/// In the same folder, since a rename is atomic only within a file system.
fs::path temporary_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".heddle-{:08x}{:08x}.tmp", random(), random());
}

/// Where it can, this makes a file with no name yet, of which a killed process leaves nothing.
Descriptor create(const fs::path& path) {
  if (access("/proc/self/fd", F_OK) == 0) {
    Descriptor nameless(open((path.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
    if (nameless.is_open()) return nameless;
  }
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

bool give_name(const Descriptor& file, const fs::path& path) {
  return access(path.c_str(), F_OK) == 0 ||
         linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.number()).c_str(), AT_FDCWD, path.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

Descriptor open_to_read(const fs::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor open_scratch_file() {
  const char* folder = std::getenv("TMPDIR");
  // Unlike /tmp, this is seldom kept in memory.
  std::string name = fs::path(folder != nullptr && *folder != '\0' ? folder : "/var/tmp") / "heddle-XXXXXX";
  const int number = mkostemp(name.data(), O_CLOEXEC);
  if (number < 0)
    fail("cannot make the scratch file \"{}\": {}; TMPDIR names its folder", name, last_system_error());
  unlink(name.c_str());
  return Descriptor(number);
}

Array map_file(const fs::path& path) { return map_file(path, open_to_read(path)); }

Array map_file(const fs::path& path, const Descriptor& file) {
  struct stat status{};
  if (!file.is_open() || fstat(file.number(), &status) != 0) {
    fail("cannot read \"{}\": {}", path.string(), last_system_error());
  }
  if (!S_ISREG(status.st_mode)) fail("cannot read \"{}\": it is not a regular file", path.string());
  const int64_t size = status.st_size;
  if (size == 0) return {DType::u8, {0}};

  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (data == MAP_FAILED) fail("cannot read \"{}\": {}", path.string(), last_system_error());
  Array bytes(DType::u8, {size}, data,
              std::shared_ptr<void>(data, [size](void* start) { munmap(start, size); }));
  refuse_lfs_pointer(path.string(), bytes_of(bytes));
  return bytes;
}

AtomicFile::AtomicFile(const fs::path& path)
    : name_(path.string()),
      destination_(file_to_replace(path)),
      temporary_(temporary_beside(destination_)),
      descriptor_(create(temporary_)) {
  if (!descriptor_.is_open()) fail_to_write();
  // What was private stays so. A file system with no permissions refuses, and nothing is lost.
  if (struct stat old{}; stat(destination_.c_str(), &old) == 0)
    fchmod(descriptor_.number(), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::append(std::string_view bytes) {
  overwrite(size_, bytes);
  size_ += bytes.size();
}

void AtomicFile::overwrite(size_t offset, std::string_view bytes) {
  if (!descriptor_.write_at(offset, bytes)) fail_to_write();
}

void AtomicFile::commit() {
  if (fsync(descriptor_.number()) != 0 || !give_name(descriptor_, temporary_) ||
      rename(temporary_.c_str(), destination_.c_str()) != 0)
    fail_to_write();
  temporary_.clear();
}

void AtomicFile::fail_to_write() const { fail("cannot write \"{}\": {}", name_, last_system_error()); }

}  // namespace heddle::runtime
