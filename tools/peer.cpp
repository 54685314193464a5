#include "peer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "files.h"
#include "heddle/npy.h"
#include "scripts.h"

namespace heddle::tools {
namespace {

namespace fs = std::filesystem;

struct TemporaryFolder {
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "heddle-XXXXXX";
    if (mkdtemp(name.data()) == nullptr)
      throw Error(fmt::format("cannot make \"{}\": {}", name, std::generic_category().message(errno)));
    path = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

void run_script(const fs::path& folder) {
  const char* chosen = std::getenv("HEDDLE_PYTHON");
  std::string python = chosen != nullptr ? chosen : "python3";
  std::string script = folder / "peer.py";
  std::string argument = folder;
  const fs::path log = folder / "log";
  write_text(script, peer_script);

  posix_spawn_file_actions_t redirection;
  posix_spawn_file_actions_init(&redirection);
  posix_spawn_file_actions_addopen(&redirection, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  std::array<char*, 4> argv{python.data(), script.data(), argument.data()};
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &redirection, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&redirection);
  if (error != 0) {
    throw Error(fmt::format("cannot start {}: {}; set HEDDLE_PYTHON to a Python that has ONNX Runtime",
                            python, std::generic_category().message(error)));
  }
  int status = 1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return;
  const std::string reason = read_file(log);
  throw Error("ONNX Runtime cannot run the model: " + reason.substr(0, reason.find_last_not_of('\n') + 1));
}

}  // namespace

Arrays run_in_onnxruntime(const fs::path& model, const Arrays& inputs,
                          const std::vector<std::string>& values) {
  const TemporaryFolder folder;
  std::vector<std::string> input_names;
  for (const auto& [name, array] : inputs) {
    save_npy(folder.path / fmt::format("in{}.npy", input_names.size()), array);
    input_names.push_back(name);
  }
  const nlohmann::json request{
      {"model", fs::absolute(model).string()}, {"inputs", input_names}, {"values", values}};
  write_text(folder.path / "request.json",
             request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  run_script(folder.path);

  Arrays results;
  for (size_t i = 0; i < values.size(); ++i) {
    const fs::path path = folder.path / fmt::format("out{}.npy", i);
    if (fs::exists(path)) results[values[i]] = load_npy(path);
  }
  return results;
}

}  // namespace heddle::tools
