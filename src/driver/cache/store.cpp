#include "driver/cache/store.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <utility>

#include "runtime/module_file.h"
#include "support/error.h"
#include "support/progress.h"

namespace heddle::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view entry_suffix = ".heddle-cache";
constexpr int64_t default_limit_bytes = int64_t{4} << 30;
/// Each store looks at them all.
constexpr int64_t most_entries = 1000;
/// A file that has not grown for so long was being written by a process that was killed.
constexpr auto time_to_finish = std::chrono::minutes(10);

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path configured_folder() {
  if (fs::path folder = variable("HEDDLE_CACHE_DIR"); !folder.empty()) return folder;
  if (const fs::path caches = variable("XDG_CACHE_HOME"); caches.is_absolute())
    return caches / "heddle/modules";
  const fs::path home = variable("HOME");
  return home.is_absolute() ? home / ".cache/heddle/modules" : fs::path();
}

int64_t configured_limit() {
  const std::string text = variable("HEDDLE_CACHE_SIZE");
  try {
    return text.empty() ? default_limit_bytes : parse_bytes(text);
  } catch (const Error& error) {
    fail("HEDDLE_CACHE_SIZE: {}", error.what());
  }
}

/// An entry holds native code, so one that another user wrote is never run.
bool is_trusted(const fs::path& entry) {
  struct stat status{};
  return lstat(entry.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         (status.st_uid == geteuid() || status.st_uid == 0);
}

/// About the size of its file, and no more.
int64_t least_bytes_of(const runtime::Program& program) {
  size_t bytes = program.code.library.size();
  for (const Array& weight : program.weights) bytes += weight.bytes();
  for (const auto& [kind, text] : program.sources) bytes += text.size();
  return static_cast<int64_t>(bytes);
}

/// The cache never takes the last of a disk, and writes nothing under a limit on the size of files, which a
/// signal enforces.
bool has_room(const fs::path& folder, int64_t bytes) {
  rlimit file_size{};
  return getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur == RLIM_INFINITY &&
         std::cmp_greater(fs::space(folder).available / 2, bytes);
}

}  // namespace

Store::Store() : folder_(configured_folder()), limit_bytes_(configured_limit()) {}

fs::path Store::path_of(const std::string& key) const { return folder_ / (key + std::string(entry_suffix)); }

std::optional<runtime::Program> Store::find(const std::string& key) const {
  const fs::path path = path_of(key);
  if (!is_trusted(path)) return std::nullopt;
  try {
    const runtime::ModuleFile file(path);
    runtime::Program program = file.program();
    // Now, while compiling is still a remedy.
    for (size_t weight = 0; weight < program.weights.size(); ++weight) {
      check_for_interruption();
      file.verify_weight(weight);
    }
    program.sources = file.read_sources();
    std::error_code read_only;
    fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
    return program;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Store::add(const std::string& key, const runtime::Program& program) const {
  const int64_t bytes = least_bytes_of(program);
  if (bytes > limit_bytes_) return;
  try {
    if (fs::create_directories(folder_)) fs::permissions(folder_, fs::perms::owner_all);
    shrink_to(limit_bytes_ - bytes);
    if (!has_room(folder_, bytes)) return;
    fs::remove(path_of(key));  // Saving would follow a link.
    runtime::write_module_file(path_of(key), program);
    shrink_to(limit_bytes_);             // Others may have stored meanwhile.
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    // The compile has succeeded all the same.
  }
}

std::vector<Store::File> Store::list() const {
  std::vector<File> files;
  std::error_code missing;
  for (fs::directory_iterator entry(folder_, missing), end; entry != end; entry.increment(missing)) {
    const std::string name = entry->path().filename();
    const bool is_finished = name.ends_with(entry_suffix);
    if (!is_finished && !(name.starts_with(".heddle-") && name.ends_with(".tmp"))) continue;
    std::error_code no_size;
    std::error_code no_time;
    File file{entry->path(), static_cast<int64_t>(entry->file_size(no_size)), entry->last_write_time(no_time),
              is_finished};
    if (!no_size && !no_time) files.push_back(std::move(file));
  }
  std::ranges::sort(files, std::greater(), &File::last_use);
  return files;
}

void Store::shrink_to(int64_t bytes) const {
  const fs::file_time_type long_ago = fs::file_time_type::clock::now() - time_to_finish;
  int64_t kept_bytes = 0;
  int64_t kept_entries = 0;
  for (const File& file : list()) {
    const bool stays = file.is_finished ? kept_bytes + file.bytes <= bytes && kept_entries < most_entries
                                        : file.last_use > long_ago;
    if (std::error_code ignored; !stays) fs::remove(file.path, ignored);
    if (!stays || !file.is_finished) continue;
    kept_bytes += file.bytes;
    ++kept_entries;
  }
}

CacheInfo Store::describe() const {
  CacheInfo info{.folder = folder_, .limit_bytes = limit_bytes_};
  for (const File& file : list()) {
    info.modules += file.is_finished ? 1 : 0;
    info.bytes += file.bytes;
  }
  return info;
}

void Store::clear() const {
  for (const File& file : list()) {
    std::error_code error;
    fs::remove(file.path, error);
    if (error) fail("cannot remove \"{}\": {}", file.path.string(), error.message());
  }
}

}  // namespace heddle::driver
