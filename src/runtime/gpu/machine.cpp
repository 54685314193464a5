#include "runtime/gpu/machine.h"

#include <bit>
#include <limits>

#include "runtime/gpu/collectives.h"
#include "runtime/gpu/launch_queue.h"
#include "runtime/gpu/transfers.h"
#include "runtime/kernel_abi.h"
#include "support/error.h"

namespace heddle::runtime::gpu {
namespace {

Address address_of(const void* pointer) { return std::bit_cast<Address>(pointer); }

class GpuMachine final : public Machine {
 public:
  explicit GpuMachine(std::shared_ptr<Residence> residence)
      : residence_(std::move(residence)),
        driver_(residence_->driver()),
        stream_(driver_, driver_.create_stream()) {}

  ~GpuMachine() override {
    try {
      if (is_handed_over_) driver_.synchronize(stream_.get());
    } catch (const std::exception&) {
      return;  // Nobody is left to hear of it.
    }
  }

  bool is_host() const override { return false; }
  Device device() const override { return driver_.device(); }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    // It may become a caller's array, and outlive the module.
    return {
        std::bit_cast<std::byte*>(driver_.allocate(bytes)),
        [driver = residence_->shared_driver()](std::byte* memory) { driver->release(address_of(memory)); }};
  }

  void upload(void* to, const void* from_host, size_t bytes) override {
    if (bytes > 0) driver_.copy_to_device(address_of(to), from_host, bytes, stream_for_host());
  }
  void download(void* to_host, const void* from, size_t bytes) override {
    if (bytes > 0) driver_.copy_to_host(to_host, address_of(from), bytes, stream_for_host());
  }
  void copy(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) driver_.copy_on_device(address_of(to), address_of(from), bytes, launches_.flush());
  }

  void wait() override {
    // What follows a bad index is garbage, which the host must not act on.
    const bool has_launched = std::exchange(has_launched_, false);
    is_handed_over_ = false;
    run_and_wait(driver_, stream_.get(), [&] {
      launches_.flush();
      if (has_launched)
        download(bad_indices_.data(), device_bad_indices_.data(), std::span(bad_indices_).size_bytes());
    });
    host_must_wait_ = false;
    for (size_t step = 0; has_launched && step < bad_indices_.size(); ++step) {
      const BadIndex& bad = bad_indices_[step];
      if (bad.is_set != 0) fail_on_bad_index(launch_at(step), bad.index, bad.extent);
    }
  }

  void follow(uintptr_t stream) override { order(applications(stream), launches_.flush()); }
  void hand_over(uintptr_t stream) override { heir_ = applications(stream); }

  void perform(const Executable& executable, int64_t rank, const std::function<void()>& work,
               std::vector<KernelTime>* times) override {
    program_ = &executable.program();
    loaded_ = &residence_->load(executable, rank);
    bad_indices_.resize(program_->steps.size());
    const size_t bytes = std::span(bad_indices_).size_bytes();
    device_bad_indices_.reserve(*this, bytes);
    is_timed_ = times != nullptr;
    timed_blocks_.clear();
    heir_.reset();
    driver_.take_counters(stream_.get());  // Those of an earlier run.
    transfers_.begin_run(*program_, loaded_->streamed_weights, is_timed_);
    try {
      if (bytes > 0) driver_.fill_with_zeros(address_of(device_bad_indices_.data()), bytes, stream_.get());
      work();
      if (heir_ && !host_must_wait_ && !is_timed_) {
        order(launches_.flush(), *heir_);
        has_launched_ = false;
        is_handed_over_ = true;
      } else {
        wait();
      }
    } catch (...) {
      launches_.discard();
      has_launched_ = false;
      transfers_.abandon();
      driver_.synchronize(stream_.get());  // If this throws too, it names the earlier failure.
      throw;
    }
    transfers_.finish();
    if (times != nullptr) collect_times(*times);
  }

  void* weight(int64_t index) const override { return std::bit_cast<void*>(loaded_->weights[index]); }

  void launch(size_t step, std::span<void* const> args, std::span<const int64_t> dims,
              int64_t blocks) override {
    const Launch& launch = launch_at(step);
    if (blocks > std::numeric_limits<int32_t>::max())
      fail("kernel {} ({}) needs {} blocks, more than a grid holds", launch.kernel, join(launch.nodes),
           blocks);
    args_.clear();
    for (const void* arg : args) args_.push_back(address_of(arg));
    args_.push_back(address_of(device_bad_indices_.data()) + step * sizeof(BadIndexSlot));
    args_.insert(args_.end(), dims.begin(), dims.end());

    if (is_timed_) mark(2 * timed_blocks_.size());
    if (blocks > 0) launches_.add(loaded_->kernels[step], blocks, launch.threads, launch.shared_bytes, args_);
    has_launched_ = true;
    host_must_wait_ |= !launch.indexing_nodes.empty();
    if (!is_timed_) return;
    mark(2 * timed_blocks_.size() + 1);
    timed_blocks_.push_back(blocks);
  }

  void transfer(size_t step, Location slow, void* fast) override {
    stream_for_host();
    transfers_.start(step, slow, address_of(fast), timed_blocks_.size());
  }
  void await(size_t transfer_step) override {
    launches_.flush();
    transfers_.await(transfer_step);
  }

  void exchange(Transport& transport, const Exchange& step, const void* from, void* to,
                int64_t count) override {
    stream_for_host();
    collectives_.exchange(*this, transport, step, from, to, count);
  }

 private:
  /// Each launch has its own, so that an error can name its node.
  struct alignas(16) BadIndexSlot : BadIndex {};

  const Launch& launch_at(size_t step) const { return std::get<Launch>(program_->steps[step]); }

  /// For work that names the host's memory, or that other ranks take part in.
  Stream stream_for_host() {
    host_must_wait_ = true;
    return launches_.flush();
  }

  /// In the emulator, the default stream stands for all of an application's.
  Stream applications(uintptr_t stream) const {
    return device().kind == Device::Kind::emulator ? Stream{} : Stream{stream};
  }

  void order(Stream first, Stream second) {
    if (!handover_) handover_ = {driver_, driver_.create_event()};
    driver_.record(handover_.get(), first);
    driver_.wait(second, handover_.get());
  }

  void mark(size_t event) {
    if (event == events_.size()) events_.emplace_back(driver_, driver_.create_event());
    launches_.mark(events_[event].get());
  }

  void collect_times(std::vector<KernelTime>& times) {
    const std::vector<KernelCounters> counters = driver_.take_counters(stream_.get());
    size_t launched = 0;
    for (size_t i = 0; i < timed_blocks_.size(); ++i) {
      if (counters.empty()) {
        const Event start = events_[2 * i].get();
        times.push_back({.start_seconds = driver_.seconds_between(events_.front().get(), start),
                         .seconds = driver_.seconds_between(start, events_[2 * i + 1].get())});
      } else {
        times.push_back({.counters = timed_blocks_[i] > 0 ? counters.at(launched++) : KernelCounters()});
      }
    }
    if (counters.empty() && !timed_blocks_.empty())
      transfers_.add_times(events_.front().get(), std::span(times).last(timed_blocks_.size()));
  }

  std::shared_ptr<Residence> residence_;
  Driver& driver_;
  Owned<Stream> stream_;
  LaunchQueue launches_{driver_, stream_.get()};
  Owned<Event> handover_;
  bool is_handed_over_ = false;  ///< Whether a run has returned with work still queued.
  Collectives collectives_{driver_, stream_.get()};
  Transfers transfers_{driver_, stream_.get()};
  Buffer device_bad_indices_;
  std::vector<BadIndexSlot> bad_indices_;
  std::vector<Owned<Event>> events_;  ///< One before each timed launch, and one after it.
  std::vector<Address> args_;

  // Of the run under way.
  const Program* program_ = nullptr;
  const Residence::Loaded* loaded_ = nullptr;
  bool has_launched_ = false;    ///< Since the last wait.
  bool host_must_wait_ = false;  ///< For a copy of its memory, or to learn of a bad index.
  std::optional<Stream> heir_;
  bool is_timed_ = false;
  std::vector<int64_t> timed_blocks_;
};

}  // namespace

std::unique_ptr<Machine> make_machine(std::shared_ptr<Residence> residence) {
  return std::make_unique<GpuMachine>(std::move(residence));
}

}  // namespace heddle::runtime::gpu
