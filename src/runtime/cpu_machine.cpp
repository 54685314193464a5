#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <exception>

#include "runtime/cpu_transfers.h"
#include "runtime/machine.h"
#include "runtime/ranks/collectives.h"
#include "runtime/thread_pool.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

/// What a kernel sees of the executor during one launch. Exceptions cannot unwind through generated code, so
/// failures wait here until the kernel has returned.
class LaunchContext : public KernelContext {
 public:
  explicit LaunchContext(ThreadPool& pool) : KernelContext{run_loop, record_bad_index}, pool_(pool) {}

  void throw_if_failed(const Launch& launch, int32_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (has_bad_index_) fail_on_bad_index(launch, index_, extent_);
    if (status != 0) fail("kernel {} ({}) failed with status {}", launch.kernel, join(launch.nodes), status);
  }

 private:
  static int32_t run_loop(KernelContext* context, Task task, const void* closure, int64_t count,
                          int64_t scratch_bytes) noexcept {
    auto& self = *static_cast<LaunchContext*>(context);
    try {
      self.pool_.parallel_for(task, closure, count, scratch_bytes);
      return 0;
    } catch (...) {
      self.failure_ = std::current_exception();
      return 1;
    }
  }

  static void record_bad_index(KernelContext* context, int64_t index, int64_t extent) noexcept {
    auto& self = *static_cast<LaunchContext*>(context);
    if (self.has_bad_index_.exchange(true)) return;
    self.index_ = index;
    self.extent_ = extent;
  }

  ThreadPool& pool_;
  std::exception_ptr failure_;
  std::atomic<bool> has_bad_index_ = false;
  int64_t index_ = 0;
  int64_t extent_ = 0;
};

class CpuMachine final : public Machine {
 public:
  explicit CpuMachine(int threads) : pool_(threads) {}

  bool is_host() const override { return true; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    const auto array = std::make_shared<Array>(DType::u8, std::vector{static_cast<int64_t>(bytes)});
    return {array, static_cast<std::byte*>(array->data())};
  }

  void upload(void* to, const void* from_host, size_t bytes) override { copy(to, from_host, bytes); }
  void download(void* to_host, const void* from, size_t bytes) override { copy(to_host, from, bytes); }
  void copy(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void wait() override {}

  void perform(const Executable& executable, int64_t rank, const std::function<void()>& work,
               std::vector<KernelTime>* times) override {
    program_ = &executable.program();
    kernels_ = executable.kernels();
    weights_ = executable.resident_weights(rank);
    times_ = times;
    start_ = Clock::now();
    CpuTransfers transfers(executable, start_);
    transfers_ = &transfers;
    if (performing_in_ == getpid()) return work();
    performing_in_ = getpid();
    try {
      pool_.with_helpers(work);
    } catch (...) {
      performing_in_ = 0;
      throw;
    }
    performing_in_ = 0;
  }

  void* weight(int64_t index) const override { return weights_[index]; }

  void launch(size_t step, std::span<void* const> args, std::span<const int64_t> dims,
              int64_t /*blocks*/) override {
    const Clock::time_point before = times_ != nullptr ? Clock::now() : start_;
    LaunchContext context(pool_);
    const int32_t status = kernels_[step](args.data(), dims.data(), &context);
    context.throw_if_failed(std::get<Launch>(program_->steps[step]), status);
    if (times_ != nullptr)
      times_->push_back({seconds_between(start_, before), seconds_between(before, Clock::now()), std::nullopt,
                         transfers_->take_times()});
  }

  void transfer(size_t step, Location slow, void* fast) override { transfers_->start(step, slow, fast); }
  void await(size_t transfer_step) override { transfers_->await(transfer_step); }

  void exchange(Transport& transport, const Exchange& step, const void* from, void* to,
                int64_t count) override {
    exchange_on_host(transport, step, from, to, count, received_);
  }

 private:
  ThreadPool pool_;
  std::vector<std::byte> received_;

  // Of the run under way.
  pid_t performing_in_ = 0;  ///< A process, since a forked child inherits this but not the run.
  const Program* program_ = nullptr;
  std::span<const Kernel> kernels_;
  std::span<void* const> weights_;
  CpuTransfers* transfers_ = nullptr;
  std::vector<KernelTime>* times_ = nullptr;
  Clock::time_point start_;
};

}  // namespace

std::unique_ptr<Machine> make_cpu_machine(int threads) { return std::make_unique<CpuMachine>(threads); }

}  // namespace heddle::runtime
