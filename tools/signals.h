#pragma once

#include <array>
#include <csignal>

#include "heddle/progress.h"

namespace heddle::tools {

/// While it lives, long tasks show their progress, and Ctrl-C or SIGTERM stops one at its next step, so that
/// it can clean up. With no task running, or sent twice, a signal ends the process at once.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  /// Ends the process by the signal that came, if one did, which is how a shell knows to stop its script too.
  ~StopSignals();

 private:
  static constexpr std::array numbers{SIGINT, SIGTERM};

  Watcher watcher_;
  std::array<struct sigaction, numbers.size()> earlier_{};
};

}  // namespace heddle::tools
