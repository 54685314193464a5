#pragma once

#include <chrono>
#include <future>

#include "runtime/executable.h"

namespace heddle::runtime {

/// The transfers of one run on the CPU. Weights come from the module file, and evicted values go to a scratch
/// file. Each direction has a thread, which starts when it is first needed and ends with this.
class CpuTransfers {
 public:
  using Clock = std::chrono::steady_clock;

  CpuTransfers(const Executable& executable, Clock::time_point run_start);
  CpuTransfers(const CpuTransfers&) = delete;
  CpuTransfers& operator=(const CpuTransfers&) = delete;
  ~CpuTransfers();

  /// One of these two throws if the transfer fails.
  void start(size_t step, Location slow, void* fast);
  void await(size_t step);
  /// Of those that were awaited or done at once since the last call.
  std::vector<CopyTime> take_times() { return std::exchange(times_, {}); }

 private:
  class Worker;

  CopyTime copy(const Transfer& transfer, Location slow, void* fast) const;

  const Executable& executable_;
  Clock::time_point run_start_;
  std::optional<Descriptor> spill_;
  std::map<size_t, std::future<CopyTime>> under_way_;  ///< By step.
  std::vector<CopyTime> times_;
  std::unique_ptr<Worker> fetcher_;
  std::unique_ptr<Worker> evicter_;
};

}  // namespace heddle::runtime
