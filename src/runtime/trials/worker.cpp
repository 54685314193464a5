#include "runtime/trials/worker.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "support/system_error.h"

namespace heddle::runtime::trials {
namespace {

constexpr int tick_milliseconds = 50;
constexpr double seconds_to_start = 30;

/// The socket becomes its standard input. In a process group of its own, it is spared the terminal's Ctrl-C,
/// which would look like a crash.
pid_t spawn(std::string program, std::string folder, int socket) {
  std::string option = "--worker";
  const std::array<char*, 4> argv{program.data(), option.data(), folder.data(), nullptr};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t process = 0;
  const int error = posix_spawn(&process, program.c_str(), &files, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail("cannot start the worker \"{}\": {}", program, std::generic_category().message(error));
  return process;
}

}  // namespace

std::string greeting() { return fmt::format("heddle worker {}", format_version); }

bool send_line(int socket, std::string line) {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) rest.remove_prefix(sent);
  }
  return true;
}

Worker::Worker(const std::filesystem::path& program, const std::filesystem::path& folder, Tick tick)
    : tick_(std::move(tick)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot start the worker: {}", last_system_error());
  socket_.emplace(ends[0]);
  process_ = spawn(program, folder, Descriptor(ends[1]).number());
  try {
    if (read_line(seconds_to_start) != greeting())
      fail("\"{}\" did not answer as this version's worker does", program.string());
  } catch (...) {
    stop();
    throw;
  }
}

Reply Worker::ask(const Request& request, double limit_seconds) {
  const auto line = send_line(socket_->number(), encode(request)) ? read_line(limit_seconds) : std::nullopt;
  if (!line) {
    const std::string end = stop();
    return is_late_ ? Reply{Outcome::hung, fmt::format("it ran for over {:.1f} s", limit_seconds)}
                    : Reply{Outcome::crashed, end};
  }
  try {
    Reply reply;
    decode(*line, reply);
    return reply;
  } catch (const Error& error) {
    return {Outcome::crashed, error.what()};
  }
}

std::optional<std::string> Worker::read_line(double limit_seconds) {
  std::string line;
  // Ticks are counted rather than timed, so that a machine that was suspended blames no candidate.
  for (int64_t ticks = 0; !line.ends_with('\n');) {
    tick_();
    pollfd waiting{.fd = socket_->number(), .events = POLLIN};
    if (const int ready = poll(&waiting, 1, tick_milliseconds); ready <= 0) {
      ticks += ready == 0 ? 1 : 0;
      is_late_ = static_cast<double>(ticks * tick_milliseconds) > 1e3 * limit_seconds;
      if (is_late_) return std::nullopt;
      continue;
    }
    std::array<char, 4096> bytes{};
    const ssize_t count = read(waiting.fd, bytes.data(), bytes.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return std::nullopt;
    if (count > 0) line.append(bytes.data(), count);
  }
  line.pop_back();
  return line;
}

std::string Worker::stop() {
  const pid_t process = std::exchange(process_, 0);
  int status = 0;
  // If the host program ignores SIGCHLD, a worker that has ended is gone, and its number may be another's.
  if (process != 0 && waitpid(process, &status, WNOHANG) == 0) {
    kill(process, SIGKILL);
    while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
    }
  }
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the worker ended";
}

}  // namespace heddle::runtime::trials
