#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "codegen/cuda/compilers.h"
#include "codegen/scratch_folder.h"
#include "codegen/toolkits.h"
#include "support/error.h"

namespace heddle::codegen {
namespace {

/// Runs a program with its output in the file `log`, and tells whether it succeeded.
bool run(std::vector<std::string> args, const std::string& log) {
  std::vector<char*> argv;
  for (std::string& arg : args) argv.push_back(arg.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t redirections;
  posix_spawn_file_actions_init(&redirections);
  posix_spawn_file_actions_addopen(&redirections, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&redirections, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &redirections, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&redirections);
  if (error != 0) fail("cannot run {}: {}", args[0], std::generic_category().message(error));

  // A host program that ignores SIGCHLD gets no status. A failure then shows as a missing output.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

/// The contents of one of the files that ptxas leaves.
std::string run_ptxas(const std::string& ptx, const std::string& architecture, const std::string& file) {
  const auto ptxas = find_ptxas();
  if (!ptxas) return {};
  const ScratchFolder folder;
  if (!run({*ptxas, "--verbose", "--gpu-name", architecture, "--output-file", folder.path_of("kernels.cubin"),
            folder.write("kernels.ptx", ptx)},
           folder.path_of("log")))
    fail("{} cannot assemble the kernels for {}: {}", ptxas->string(), architecture, folder.read("log"));
  return folder.read(file);
}

}  // namespace

std::string assemble_with_ptxas(const std::string& ptx, const std::string& architecture) {
  return run_ptxas(ptx, architecture, "kernels.cubin");
}

std::string report_of_ptxas(const std::string& ptx, const std::string& architecture) {
  return run_ptxas(ptx, architecture, "log");
}

}  // namespace heddle::codegen
