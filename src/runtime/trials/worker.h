#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "runtime/file.h"
#include "runtime/trials/messages.h"

namespace heddle::runtime::trials {

/// Called many times a second during a wait. It may throw to give up.
using Tick = std::function<void()>;

/// A process that runs candidates. It is a fresh program and no fork of this one, so the caller's threads,
/// locks and GPU contexts do not matter to it. It ends with this object, or with the thread that made it.
class Worker {
 public:
  Worker(const std::filesystem::path& program, const std::filesystem::path& folder, Tick tick);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// After any outcome but `ok`, or an exception, the worker is of no more use.
  Reply ask(const Request& request, double limit_seconds);

 private:
  /// Nothing if the process has ended, or the time is up.
  std::optional<std::string> read_line(double limit_seconds);
  /// Returns how it ended.
  std::string stop();

  Tick tick_;
  std::optional<Descriptor> socket_;
  pid_t process_ = 0;
  bool is_late_ = false;
};

/// The worker's first line.
std::string greeting();
/// False if the other side has gone.
bool send_line(int socket, std::string line);

}  // namespace heddle::runtime::trials
