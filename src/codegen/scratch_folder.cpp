#include "codegen/scratch_folder.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/error.h"
#include "support/system_error.h"

namespace heddle::codegen {

ScratchFolder::ScratchFolder() {
  std::error_code error;
  std::string pattern = std::filesystem::temp_directory_path(error) / "heddle-XXXXXX";
  if (error || mkdtemp(pattern.data()) == nullptr)
    fail("cannot create a temporary folder (see TMPDIR): {}", error ? error.message() : last_system_error());
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(const std::string& name, std::string_view bytes) const {
  std::ofstream file(path_ / name, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) fail("cannot write the temporary file {}: {}", path_of(name), last_system_error());
  return path_of(name);
}

std::string ScratchFolder::read(const std::string& name) const {
  const std::ifstream file(path_ / name, std::ios::binary);
  if (!file) fail("cannot read the temporary file {}: {}", path_of(name), last_system_error());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

}  // namespace heddle::codegen
