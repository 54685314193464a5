#include "emulator/driver.h"

#include <atomic>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "emulator/code.h"
#include "emulator/run.h"
#include "support/error.h"

namespace heddle::emulator {
namespace {

using runtime::gpu::Address;
using runtime::gpu::CodeHandle;
using runtime::gpu::Event;
using runtime::gpu::KernelHandle;
using runtime::gpu::Recording;
using runtime::gpu::Stream;

/// The moment at which a stream has done this many pieces of work.
struct Milestone {
  Stream stream{};
  uint64_t count = 0;
};

/// Launches, which may be queued in any stream.
using Graph = std::vector<std::function<void(Stream)>>;

struct Queue {
  std::deque<std::function<void()>> work;
  uint64_t done = 0;
  std::exception_ptr failure;  ///< Later work is dropped until `synchronize` has thrown this.
  std::vector<KernelCounters> counters;
  std::optional<Graph> captured;  ///< While this is set, launches go here.

  uint64_t queued() const { return done + work.size(); }
};

struct LoadedKernel {
  CodeHandle code;
  Kernel kernel;
};

template <class Handle, class Value>
Value& look_up(std::map<Handle, Value>& table, Handle handle, std::string_view kind) {
  const auto found = table.find(handle);
  if (found == table.end())
    fail("the emulator was given {} that it did not make, or that was released", kind);
  return found->second;
}

class EmulatedDriver final : public runtime::gpu::Driver {
 public:
  explicit EmulatedDriver(OtherStreams timing) : timing_(timing) {
    static std::atomic<int> opened = 0;
    index_ = opened++;
    queues_.try_emplace(Stream{});  // The default stream.
  }

  Device device() const override { return {Device::Kind::emulator, index_}; }

  Address allocate(size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    return memory_.allocate(static_cast<int64_t>(bytes), "a device allocation");
  }

  // As on a card, releasing something first finishes the work that might use it.
  void release(Address memory) noexcept override {
    const std::scoped_lock lock(mutex_);
    finish_all();
    memory_.release(memory);
  }

  void copy_to_device(Address to, const void* from, size_t bytes, Stream stream) override {
    enqueue(stream, [=, this] { memory_.write(to, {static_cast<const std::byte*>(from), bytes}); });
  }

  void copy_to_host(void* to, Address from, size_t bytes, Stream stream) override {
    enqueue(stream, [=, this] { memory_.read(from, {static_cast<std::byte*>(to), bytes}); });
  }

  void copy_on_device(Address to, Address from, size_t bytes, Stream stream) override {
    enqueue(stream, [=, this] { memory_.copy(to, from, static_cast<int64_t>(bytes)); });
  }

  void fill_with_zeros(Address to, size_t bytes, Stream stream) override {
    enqueue(stream, [=, this] { memory_.fill(to, static_cast<int64_t>(bytes), std::byte{0}); });
  }

  CodeHandle load(const runtime::Code& code) override {
    if (code.portable.empty()) {
      fail("the emulator runs a module's PTX or LLVM IR, and this module was saved without it");
    }
    const std::scoped_lock lock(mutex_);
    const bool is_amdgpu = code.triple.starts_with("amdgcn");
    return add(codes_, is_amdgpu ? read_amdgpu(code.portable, memory_) : read_ptx(code.portable, memory_));
  }

  void release(CodeHandle code) noexcept override {
    const std::scoped_lock lock(mutex_);
    finish_all();
    std::erase_if(kernels_, [&](const auto& entry) { return entry.second.code == code; });
    codes_.erase(code);
  }

  KernelHandle find_kernel(CodeHandle code, const std::string& name) override {
    const std::scoped_lock lock(mutex_);
    return add(kernels_, LoadedKernel{code, look_up(codes_, code, "code")->decode(name)});
  }

  void launch(KernelHandle kernel, uint32_t blocks, uint32_t threads, uint32_t shared_bytes,
              std::span<const Address> args, Stream stream) override {
    std::vector<ParameterValue> parameters;
    for (const Address address : args) parameters.push_back(pointer_parameter(address));
    const auto run_in = [=, this](Stream running) {
      const LaunchShape shape{.grid = {blocks, 1, 1}, .block = {threads, 1, 1}, .shared_bytes = shared_bytes};
      const Kernel& decoded = look_up(kernels_, kernel, "a kernel").kernel;
      queue_of(running).counters.push_back(run(decoded, shape, parameters, memory_));
    };
    const std::scoped_lock lock(mutex_);
    if (std::optional<Graph>& captured = queue_of(stream).captured) {
      captured->emplace_back(run_in);
    } else {
      queue_of(stream).work.emplace_back([=] { run_in(stream); });
    }
  }

  std::optional<Recording> capture(Stream stream, const std::function<void()>& enqueue) override {
    const auto swap_captured = [&](std::optional<Graph> graph) {
      const std::scoped_lock lock(mutex_);
      return std::exchange(queue_of(stream).captured, std::move(graph));
    };
    swap_captured(Graph());
    try {
      enqueue();
    } catch (...) {
      swap_captured(std::nullopt);
      throw;
    }
    Graph graph = *swap_captured(std::nullopt);
    const std::scoped_lock lock(mutex_);
    return add(graphs_, std::move(graph));
  }

  void replay(Recording recording, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    for (const auto& run_in : look_up(graphs_, recording, "a graph"))
      queue_of(stream).work.emplace_back([=] { run_in(stream); });
  }

  void release(Recording recording) noexcept override {
    const std::scoped_lock lock(mutex_);
    graphs_.erase(recording);
  }

  Stream create_stream() override {
    const std::scoped_lock lock(mutex_);
    return add(queues_, Queue());
  }

  void release(Stream stream) noexcept override {
    const std::scoped_lock lock(mutex_);
    reach({stream, UINT64_MAX});
    queues_.erase(stream);
  }

  void synchronize(Stream stream) override {
    const std::scoped_lock lock(mutex_);
    Queue& queue = queue_of(stream);
    for (const auto& [other, other_queue] : queues_) {
      if (timing_ == OtherStreams::early && other != stream) reach({other, other_queue.queued()});
    }
    reach({stream, queue.queued()});
    if (queue.failure) std::rethrow_exception(std::exchange(queue.failure, nullptr));
  }

  Event create_event() override {
    const std::scoped_lock lock(mutex_);
    return add(events_, Milestone());
  }

  void release(Event event) noexcept override {
    const std::scoped_lock lock(mutex_);
    events_.erase(event);
  }

  void record(Event event, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    look_up(events_, event, "an event") = {stream, queue_of(stream).queued()};
  }

  void wait(Stream stream, Event event) override {
    const std::scoped_lock lock(mutex_);
    const Milestone awaited = look_up(events_, event, "an event");
    queue_of(stream).work.emplace_back([this, awaited] { reach(awaited); });
  }

  /// The emulator has no clock.
  double seconds_between(Event from, Event to) override {
    const std::scoped_lock lock(mutex_);
    for (const Event event : {from, to}) {
      const Milestone milestone = look_up(events_, event, "an event");
      const auto queue = queues_.find(milestone.stream);
      if (milestone.stream == Stream{} || (queue != queues_.end() && queue->second.done < milestone.count)) {
        fail("the emulator was asked for the time of an event that has not happened");
      }
    }
    return 0;
  }

  std::vector<KernelCounters> take_counters(Stream stream) override {
    const std::scoped_lock lock(mutex_);
    return std::exchange(queue_of(stream).counters, {});
  }

 private:
  template <class Handle, class Value>
  Handle add(std::map<Handle, Value>& table, Value value) {
    return table.emplace(Handle{++handle_count_}, std::move(value)).first->first;
  }

  Queue& queue_of(Stream stream) { return look_up(queues_, stream, "a stream"); }

  void enqueue(Stream stream, std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    if (queue_of(stream).captured) fail("the emulator was given a copy for a stream that is being captured");
    queue_of(stream).work.push_back(std::move(work));
  }

  /// A wait names only work that was queued before it, so this recursion ends.
  void reach(Milestone milestone) {
    const auto found = queues_.find(milestone.stream);
    if (found == queues_.end()) return;
    Queue& queue = found->second;
    while (queue.done < milestone.count && !queue.work.empty()) {
      try {
        if (!queue.failure) queue.work.front()();
      } catch (...) {
        queue.failure = std::current_exception();
      }
      queue.work.pop_front();
      ++queue.done;
    }
  }

  void finish_all() {
    for (const auto& [stream, queue] : queues_) reach({stream, queue.queued()});
  }

  OtherStreams timing_;
  int index_ = 0;  ///< Tells its arrays from those of other emulators.
  std::mutex mutex_;
  Memory memory_;
  uintptr_t handle_count_ = 0;
  std::map<CodeHandle, std::unique_ptr<Code>> codes_;
  std::map<KernelHandle, LoadedKernel> kernels_;
  std::map<Stream, Queue> queues_;
  std::map<Event, Milestone> events_;
  std::map<Recording, Graph> graphs_;
};

}  // namespace

std::shared_ptr<runtime::gpu::Driver> open_driver(OtherStreams timing) {
  return std::make_shared<EmulatedDriver>(timing);
}

std::shared_ptr<runtime::gpu::Driver> open_driver() {
  const char* variable = std::getenv("HEDDLE_EMULATOR_STREAMS");
  const std::string_view timing = variable == nullptr ? "late" : variable;
  if (timing != "late" && timing != "early") {
    fail(R"(HEDDLE_EMULATOR_STREAMS must be "late" or "early", not "{}")", timing);
  }
  return open_driver(timing == "late" ? OtherStreams::late : OtherStreams::early);
}

}  // namespace heddle::emulator
