#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace heddle::runtime {

/// Carries host memory between the ranks of a sharded program.
class Transport {
 public:
  struct Send {
    int to;
    std::span<const std::byte> bytes;
  };
  struct Receive {
    int from;
    std::span<std::byte> bytes;
  };

  virtual ~Transport() = default;
  virtual int rank() const = 0;
  /// Returns once all the messages have gone and come. No rank is named twice in a list, nor is this one.
  /// Throws, and does not wait, if another rank has failed.
  virtual void exchange(std::span<const Send> sends, std::span<const Receive> receives) = 0;
};

/// Calls `work` once for each rank, each on a thread of its own. Throws the first failure.
void run_ranks_as_threads(int ranks, const std::function<void(Transport&)>& work);

}  // namespace heddle::runtime
