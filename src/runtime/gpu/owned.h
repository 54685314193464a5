#pragma once

#include <utility>

#include "runtime/gpu/driver.h"

namespace heddle::runtime::gpu {

/// Memory, code, a stream or an event, which goes back to its driver with this. The driver must outlive it.
template <class Handle>
class Owned {
 public:
  Owned() = default;
  Owned(Driver& driver, Handle handle) : driver_(&driver), handle_(handle) {}
  Owned(Owned&& other) noexcept : driver_(std::exchange(other.driver_, nullptr)), handle_(other.handle_) {}
  Owned& operator=(Owned other) noexcept {
    std::swap(driver_, other.driver_);
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() {
    if (driver_ != nullptr) driver_->release(handle_);
  }

  Handle get() const { return handle_; }
  explicit operator bool() const { return driver_ != nullptr; }

 private:
  Driver* driver_ = nullptr;
  Handle handle_{};
};

/// Calls `enqueue` and waits for the stream. It waits even if `enqueue` throws, since work that is already
/// queued may name host memory that the caller is about to free.
template <class Enqueue>
void run_and_wait(Driver& driver, Stream stream, Enqueue enqueue) {
  try {
    enqueue();
  } catch (...) {
    driver.synchronize(stream);  // If this throws too, it names the earlier failure.
    throw;
  }
  driver.synchronize(stream);
}

}  // namespace heddle::runtime::gpu
