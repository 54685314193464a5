#include "runtime/cpu_transfers.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "support/error.h"
#include "support/system_error.h"

namespace heddle::runtime {

/// A thread that takes jobs in order. Those that it has not begun are dropped with it.
class CpuTransfers::Worker {
 public:
  using Job = std::packaged_task<CopyTime()>;

  std::future<CopyTime> add(Job job) {
    const std::scoped_lock lock(mutex_);
    has_job_.notify_one();
    return jobs_.emplace_back(std::move(job)).get_future();
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_job_.wait(lock, stop, [&] { return !jobs_.empty(); }) && !stop.stop_requested()) {
      Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::deque<Job> jobs_;
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};
};

CpuTransfers::CpuTransfers(const Executable& executable, Clock::time_point run_start)
    : executable_(executable), run_start_(run_start) {}

CpuTransfers::~CpuTransfers() = default;

void CpuTransfers::start(size_t step, Location slow, void* fast) {
  const auto& transfer = std::get<Transfer>(executable_.program().steps[step]);
  if (slow.space == Space::spill && !spill_) spill_.emplace(open_scratch_file());
  if (!transfer.is_background) return times_.push_back(copy(transfer, slow, fast));
  std::unique_ptr<Worker>& worker = transfer.is_eviction ? evicter_ : fetcher_;
  if (worker == nullptr) worker = std::make_unique<Worker>();
  under_way_[step] =
      worker->add(Worker::Job([this, &transfer, slow, fast] { return copy(transfer, slow, fast); }));
}

void CpuTransfers::await(size_t step) {
  if (auto entry = under_way_.extract(step)) times_.push_back(entry.mapped().get());
}

CopyTime CpuTransfers::copy(const Transfer& transfer, Location slow, void* fast) const {
  const auto now = [&] { return std::chrono::duration<double>(Clock::now() - run_start_).count(); };
  const double start = now();
  const std::span bytes(static_cast<char*>(fast), transfer.bytes);
  if (slow.space == Space::weight) {
    executable_.read_weight(slow.position, fast);
  } else if (!transfer.is_eviction) {
    spill_->read_at(slow.position, bytes, "the scratch file");
  } else if (!spill_->write_at(slow.position, {bytes.data(), bytes.size()})) {
    fail("cannot evict \"{}\" to a scratch file: {}; TMPDIR names its folder", transfer.operand,
         last_system_error());
  }
  return {transfer.operand,       transfer.bytes, transfer.is_eviction,
          transfer.is_background, start,          now() - start};
}

}  // namespace heddle::runtime
