#include "tune/worker_program.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "support/error.h"

namespace heddle::tuning {

namespace fs = std::filesystem;

fs::path find_worker_program() {
  if (const char* pinned = std::getenv("HEDDLE_WORKER")) return pinned;
  std::vector<fs::path> folders;
  static const char inside_heddle = 0;
  if (Dl_info self{}; dladdr(&inside_heddle, &self) != 0 && fs::path(self.dli_fname).has_parent_path()) {
    const fs::path own = fs::path(self.dli_fname).parent_path();
    folders = {own, own / "../bin", own / "../../bin"};
  }
  std::error_code unreadable;
  folders.push_back(fs::read_symlink("/proc/self/exe", unreadable).parent_path());
#ifdef HEDDLE_PROGRAM_FOLDER
  folders.emplace_back(HEDDLE_PROGRAM_FOLDER);
#endif

  const char* path = std::getenv("PATH");
  std::istringstream list(path == nullptr ? "" : path);
  for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);

  for (const fs::path& folder : folders) {
    const fs::path program = folder / "heddle-worker";
    if (!folder.empty() && access(program.c_str(), X_OK) == 0) return fs::absolute(program);
  }
  fail(
      "tuning needs the program heddle-worker, which is installed with Heddle; put it on the PATH, or name "
      "it in HEDDLE_WORKER");
}

}  // namespace heddle::tuning
