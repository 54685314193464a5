#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <memory>
#include <string>

#include "heddle/progress.h"

/// Calling back into Python from native code, which runs without the GIL.
namespace heddle {

/// A Python callable that any thread may copy, call and drop.
class Callback {
 public:
  explicit Callback(nanobind::object callable);

  /// Runs `use(callable)` with the GIL. A `heddle.Error` that it raises becomes an `Error`, which callers
  /// give its context. Any other exception passes through them, and reaches Python as it was.
  template <class Use>
  auto with_gil(const Use& use) const {
    const nanobind::gil_scoped_acquire gil;
    try {
      return use(*callable_);
    } catch (const nanobind::python_error& error) {
      throw_if_heddle_error(error);
      throw;
    }
  }

 private:
  static void throw_if_heddle_error(const nanobind::python_error& error);

  std::shared_ptr<const nanobind::object> callable_;
};

/// Issues a `RuntimeWarning` for the line that called Heddle. If a filter makes that an exception, it throws.
void warn_in_python(const std::string& warning);

/// Lets Python's signal handlers run during a long task. If one raises, as Ctrl-C's does, the task stops and
/// the call raises the same.
class SignalWatcher {
 public:
  explicit SignalWatcher(bool show_progress = true);

 private:
  void run_handlers();

  std::chrono::steady_clock::time_point next_look_;
  std::exception_ptr raised_;
  Watcher watcher_;
};

/// For any call that may compile.
using Interruptible = nanobind::call_guard<SignalWatcher, nanobind::gil_scoped_release>;

}  // namespace heddle
