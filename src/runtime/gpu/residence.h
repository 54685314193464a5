#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/executable.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/gpu/owned.h"

namespace heddle::runtime::gpu {

/// What one module keeps on one device for all its contexts: code and weights. Any thread may use it.
class Residence {
 public:
  struct Loaded {
    Owned<CodeHandle> code;
    std::vector<KernelHandle> kernels;  ///< For each step.
    std::vector<Address> weights;
    std::vector<const std::byte*> streamed_weights;  ///< In pinned host memory.
  };

  explicit Residence(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {}

  Driver& driver() const { return *driver_; }
  const std::shared_ptr<Driver>& shared_driver() const { return driver_; }

  /// Uploads on the first call for an executable, which must live for as long as this is used.
  const Loaded& load(const Executable& executable, int64_t rank);

 private:
  std::vector<Address> upload(const std::vector<Array>& weights);
  const std::byte* pin(const Executable& executable, size_t weight);

  using HostBytes = std::pair<const void*, size_t>;

  std::shared_ptr<Driver> driver_;
  ForkSafeMutex loading_;
  std::map<const Executable*, Loaded> programs_;
  /// By where they are on the host, so that programs for different shapes share here what they share there.
  std::map<HostBytes, Owned<Address>> weights_;
  std::map<HostBytes, std::shared_ptr<std::byte>> pinned_weights_;
};

}  // namespace heddle::runtime::gpu
