#pragma once

#include <atomic>
#include <exception>
#include <functional>

/// Watching and stopping long tasks: compiling, tuning and saving.
namespace heddle {

/// A task was stopped, and has cleaned up after itself. Nothing went wrong, so it is not an `Error`.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

struct WatchOptions {
  /// Shows a task that has taken a second as a line on standard error, if that is a terminal.
  bool show_progress = true;
  /// Asked between a task's steps and at its end, on the watcher's thread. True throws `Interrupted`.
  std::function<bool()> should_stop;
};

/// While it lives, it watches the tasks that its thread starts. Without one they are silent, and never stop.
class Watcher {
 public:
  explicit Watcher(WatchOptions options);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  /// Whether a task is running, so that `should_stop` will be asked again. A signal handler may call it.
  bool is_busy() const { return tasks_ > 0; }

 private:
  friend class WatchedTask;

  WatchOptions options_;
  Watcher* outer_;
  std::atomic<int> tasks_ = 0;
};

}  // namespace heddle
