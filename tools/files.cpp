#include "files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <sstream>

#include "heddle/error.h"

namespace heddle::tools {

namespace fs = std::filesystem;

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error(fmt::format("cannot make the folder \"{}\": {}", folder.string(), error.message()));
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw Error(fmt::format("cannot read \"{}\": {}", path.string(), std::generic_category().message(errno)));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

void write_text(const fs::path& path, std::string_view text) {
  std::error_code error;
  // A link or a device, such as /dev/stdout, is written through and never replaced.
  const fs::file_status status = fs::symlink_status(path, error);
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  const fs::path written = in_place ? path : path.parent_path() / fmt::format(".heddle-{}.tmp", getpid());
  std::ofstream file(written, std::ios::binary);
  file << text;
  file.close();
  error.assign(file ? 0 : errno, std::generic_category());
  if (file && !in_place) fs::rename(written, path, error);
  if (file && !error) return;
  const std::string reason = error.message();
  if (!in_place) fs::remove(written, error);
  throw Error(fmt::format("cannot write \"{}\": {}", path.string(), reason));
}

}  // namespace heddle::tools
