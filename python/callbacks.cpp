#include "callbacks.h"

#include <string>
#include <utility>

#include "bindings.h"
#include "heddle/error.h"

namespace heddle {

namespace nb = nanobind;

namespace {

/// Taking the GIL may mean waiting for a busy thread, so it is not done at every step.
constexpr auto look_period = std::chrono::milliseconds(50);

struct HandlerRaised : Interrupted {
  std::shared_ptr<nb::python_error> error = std::make_shared<nb::python_error>();
};

void translate_interruption(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const HandlerRaised& raised) {
    raised.error->restore();
  } catch (const Interrupted&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  }
}

void drop(nb::object* callable) {
  if (!nb::is_alive()) return;  // The interpreter has gone, and its objects with it.
  const nb::gil_scoped_acquire gil;
  delete callable;
}

}  // namespace

Callback::Callback(nb::object callable) : callable_(new nb::object(std::move(callable)), drop) {}

void Callback::throw_if_heddle_error(const nb::python_error& error) {
  if (!error.matches(nb::module_::import_("heddle").attr("Error"))) return;
  const nb::bytes message(nb::str(error.value()).attr("encode")("utf-8", "backslashreplace"));
  throw Error(std::string(message.c_str(), message.size()));
}

void warn_in_python(const std::string& warning) {
  const nb::gil_scoped_acquire gil;
  if (PyErr_WarnFormat(PyExc_RuntimeWarning, 2, "%s", warning.c_str()) != 0) throw nb::python_error();
}

SignalWatcher::SignalWatcher(bool show_progress)
    : watcher_({.show_progress = show_progress, .should_stop = [this] {
                  run_handlers();
                  if (raised_) std::rethrow_exception(raised_);
                  return false;
                }}) {}

void SignalWatcher::run_handlers() {
  if (raised_ || std::chrono::steady_clock::now() < next_look_) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(HandlerRaised());
  next_look_ = std::chrono::steady_clock::now() + look_period;
}

void bind_interruption() { nb::register_exception_translator(translate_interruption); }

}  // namespace heddle
