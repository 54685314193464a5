#pragma once

#include <unistd.h>

#include <atomic>

namespace heddle::runtime {

/// A mutex that a forked child finds unlocked, even if another thread held it at the fork. That thread
/// stopped midway, so what the mutex guards must be usable at every step, as a list that only grows is.
class ForkSafeMutex {
 public:
  bool try_lock() {
    const pid_t self = getpid();
    return holder_.exchange(self, std::memory_order_acquire) != self;
  }

  /// Fails also if it was held at a fork, for what would be left half done.
  bool try_lock_if_idle() {
    pid_t nobody = 0;
    return holder_.compare_exchange_strong(nobody, getpid(), std::memory_order_acquire);
  }

  void lock() {
    while (!try_lock()) holder_.wait(getpid(), std::memory_order_relaxed);
  }

  void unlock() {
    holder_ = 0;
    holder_.notify_all();
  }

 private:
  std::atomic<pid_t> holder_ = 0;  ///< The process in which it is locked.
};

}  // namespace heddle::runtime
