#pragma once

#include <functional>
#include <memory>
#include <span>

#include "heddle/report.h"
#include "runtime/executable.h"

namespace heddle::runtime {

class Transport;

/// Where one executor's buffers live and its kernels run: threads on the CPU, or a stream on a GPU. Pointers
/// are to its own memory unless they say otherwise. Work may only be queued, and is done by the time that
/// `wait` returns.
class Machine {
 public:
  virtual ~Machine() = default;

  /// Whether its memory is the host's, so that a caller's arrays are used where they are.
  virtual bool is_host() const = 0;
  virtual Device device() const { return {}; }
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;

  virtual void upload(void* to, const void* from_host, size_t bytes) = 0;
  virtual void download(void* to_host, const void* from, size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// Throws if any of the work failed.
  virtual void wait() = 0;
  /// Later work waits for what is now in one of the application's streams. 0 is the device's default one.
  virtual void follow(uintptr_t /*stream*/) {}

  /// Loads the code and that rank's weights, if need be, and calls `work`, which alone may call the functions
  /// below. Nothing is left queued when this returns or throws, unless `work` hands it over. `times`, if
  /// given, gains an entry for each call of `launch`.
  /// On the CPU, `work` may instead perform other programs, with the threads kept awake.
  virtual void perform(const Executable& executable, int64_t rank, const std::function<void()>& work,
                       std::vector<KernelTime>* times) = 0;
  virtual void* weight(int64_t index) const = 0;
  virtual void launch(size_t step, std::span<void* const> args, std::span<const int64_t> dims,
                      int64_t blocks) = 0;
  /// Takes the `Transfer` at that step. `slow` is a weight or a place in the spill.
  virtual void transfer(size_t step, Location slow, void* fast) = 0;
  virtual void await(size_t transfer_step) = 0;
  virtual void exchange(Transport& transport, const Exchange& step, const void* from, void* to,
                        int64_t count) = 0;
  /// Lets `perform` leave it to one of the application's streams to wait, if the host need not.
  virtual void hand_over(uintptr_t /*stream*/) {}
};

std::unique_ptr<Machine> make_cpu_machine(int threads);

/// Memory that grows to fit the most that was asked of it, and then has lost its contents.
class Buffer {
 public:
  std::byte* reserve(Machine& machine, size_t bytes) {
    if (bytes > bytes_) {
      *this = {};  // First, so that the machine never holds both.
      memory_ = machine.allocate(bytes);
      bytes_ = bytes;
    }
    return data();
  }
  std::byte* data() const { return memory_.get(); }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t bytes_ = 0;
};

}  // namespace heddle::runtime
