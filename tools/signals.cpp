#include "signals.h"

#include <atomic>
#include <cstdio>

namespace heddle::tools {
namespace {

std::atomic<const Watcher*> watcher = nullptr;
std::atomic<int> received = 0;

void end_by(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void on_signal(int number) {
  if (received.exchange(number) != 0 || !watcher.load()->is_busy()) end_by(number);
}

}  // namespace

StopSignals::StopSignals() : watcher_({.should_stop = [] { return received != 0; }}) {
  watcher = &watcher_;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < numbers.size(); ++i) {
    sigaction(numbers[i], nullptr, &earlier_[i]);
    // A job in the background ignores Ctrl-C.
    if (earlier_[i].sa_handler != SIG_IGN) sigaction(numbers[i], &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  for (size_t i = 0; i < numbers.size(); ++i) sigaction(numbers[i], &earlier_[i], nullptr);
  if (received == 0) return;
  std::fflush(stdout);
  end_by(received);
}

}  // namespace heddle::tools
