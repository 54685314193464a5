#include <array>
#include <bit>
#include <chrono>
#include <exception>
#include <future>

#include "runtime/gpu/vendor.h"
#include "support/error.h"

namespace heddle::runtime::gpu {
namespace {

// Both vendors give these the same numbers.
constexpr unsigned non_blocking_stream = 1;
constexpr int capture_on_this_thread = 1;  // Other threads may go on allocating meanwhile.
constexpr uintptr_t option_argument_buffer = 1;
constexpr uintptr_t option_argument_bytes = 2;

/// While this lives, the card is the thread's current one.
class Current {
 public:
  explicit Current(const Vendor::Selector& selector) : selector_(selector), previous_(selector.enter()) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() { selector_.leave(previous_); }

 private:
  const Vendor::Selector& selector_;
  int previous_;
};

/// A stream's callback, which takes over a `std::future<void>` and waits for it. It gives up in time, since
/// under a debugger a launch itself waits for the stream.
void wait_until_queued(Stream /*stream*/, int /*status*/, void* future) {
  constexpr std::chrono::milliseconds patience(20);
  std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(future))->wait_for(patience);
}

class CardDriver final : public Driver {
 public:
  CardDriver(std::shared_ptr<const Vendor> vendor, int ordinal)
      : vendor_(std::move(vendor)),
        card_(vendor_->card(ordinal)),
        selector_(vendor_->select(ordinal)),
        ordinal_(ordinal) {}

  Device device() const override { return {vendor_->kind(), ordinal_}; }

  Address allocate(size_t bytes) override {
    try {
      return create<Address>(api().allocate, bytes);
    } catch (const Error& error) {
      fail("cannot allocate {} bytes on the {}: {}", bytes, card_.name, error.what());
    }
  }

  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    return {static_cast<std::byte*>(create<void*>(api().allocate_pinned, bytes, /*flags=*/0)),
            [this](void* memory) { destroy(api().free_pinned, memory); }};
  }

  void copy_to_device(Address to, const void* from, size_t bytes, Stream stream) override {
    call(api().copy_to_device, to, from, bytes, stream);
  }

  void copy_to_host(void* to, Address from, size_t bytes, Stream stream) override {
    call(api().copy_to_host, to, from, bytes, stream);
  }

  void copy_on_device(Address to, Address from, size_t bytes, Stream stream) override {
    call(api().copy_on_device, to, from, bytes, stream);
  }

  void with_card(const std::function<void()>& call) override {
    const Current current(*selector_);
    call();
  }

  const char* collectives_library() const override {
    return card_.architecture.starts_with("gfx") ? "librccl.so.1" : "libnccl.so.2";
  }

  void fill_with_zeros(Address to, size_t bytes, Stream stream) override {
    call(api().fill, to, 0, bytes, stream);
  }

  CodeHandle load(const Code& code) override {
    const Current current(*selector_);
    return vendor_->load(card_, code);
  }

  KernelHandle find_kernel(CodeHandle code, const std::string& name) override {
    return create<KernelHandle>(api().find_kernel, code, name.c_str());
  }

  void allow_shared_bytes(KernelHandle kernel, uint32_t bytes) override {
    const Current current(*selector_);
    vendor_->allow_shared_bytes(card_, kernel, bytes);
  }

  void launch(KernelHandle kernel, uint32_t blocks, uint32_t threads, uint32_t shared_bytes,
              std::span<const Address> args, Stream stream) override {
    // The arguments go as one buffer, which is the only way that every release of HIP documents.
    size_t bytes = args.size_bytes();
    std::array<void*, 5> options{std::bit_cast<void*>(option_argument_buffer),
                                 const_cast<Address*>(args.data()),
                                 std::bit_cast<void*>(option_argument_bytes), &bytes,
                                 std::bit_cast<void*>(vendor_->end_of_launch_options())};
    call(api().launch, kernel, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, nullptr, options.data());
  }

  std::optional<Recording> capture(Stream stream, const std::function<void()>& enqueue) override {
    if (!vendor_->graphs()) return std::nullopt;
    const GraphFunctions& graphs = *vendor_->graphs();
    const Current current(*selector_);
    if (graphs.begin_capture.address(stream, capture_on_this_thread) != 0) return std::nullopt;
    std::exception_ptr failure;
    try {
      enqueue();
    } catch (...) {
      failure = std::current_exception();  // The stream is of no use until its capture has ended.
    }
    GraphFunctions::Graph graph{};
    Recording recording{};
    const bool has_graph = graphs.end_capture.address(stream, &graph) == 0;
    const bool has_recording =
        has_graph && !failure && graphs.instantiate.address(&recording, graph, /*flags=*/0) == 0;
    if (has_graph) graphs.destroy_graph.address(graph);
    if (failure) std::rethrow_exception(failure);
    return has_recording ? std::optional(recording) : std::nullopt;
  }

  void replay(Recording recording, Stream stream) override {
    call(vendor_->graphs()->launch, recording, stream);
  }

  void hold_back(Stream stream, const std::function<void()>& enqueue) override {
    std::promise<void> queued;  // Its end wakes the callback, whether or not `enqueue` throws.
    auto future = std::make_unique<std::future<void>>(queued.get_future());
    call(api().add_callback, stream, wait_until_queued, future.get(), /*flags=*/0);
    std::ignore = future.release();
    enqueue();
  }

  Stream create_stream() override { return create<Stream>(api().create_stream, non_blocking_stream); }
  void synchronize(Stream stream) override { call(api().synchronize, stream); }

  Event create_event() override { return create<Event>(api().create_event, /*flags=*/0); }
  void record(Event event, Stream stream) override { call(api().record, event, stream); }
  void wait(Stream stream, Event event) override { call(api().wait, stream, event, /*flags=*/0); }

  double seconds_between(Event from, Event to) override {
    return create<float>(api().milliseconds_between, from, to) / 1e3;
  }

  void release(Address memory) noexcept override { destroy(api().free, memory); }
  void release(CodeHandle code) noexcept override { destroy(api().unload, code); }
  void release(Stream stream) noexcept override { destroy(api().destroy_stream, stream); }
  void release(Recording recording) noexcept override {
    destroy(vendor_->graphs()->destroy_recording, recording);
  }
  void release(Event event) noexcept override { destroy(api().destroy_event, event); }

 private:
  const CommonFunctions& api() const { return vendor_->functions(); }

  template <class... Params>
  void call(const Function<Params...>& function, std::type_identity_t<Params>... args) const {
    const Current current(*selector_);
    vendor_->call(function, args...);
  }

  template <class Result>
  Result create(const auto& function, auto... args) const {
    Result result{};
    call(function, &result, args...);
    return result;
  }

  template <class Handle>
  void destroy(const Function<Handle>& function, Handle handle) const noexcept {
    try {
      call(function, handle);
    } catch (const std::exception&) {
      return;  // After a fault, or as the process ends, every call fails, and the driver frees the rest.
    }
  }

  std::shared_ptr<const Vendor> vendor_;
  Card card_;
  std::unique_ptr<Vendor::Selector> selector_;
  int ordinal_;
};

}  // namespace

std::shared_ptr<Driver> open_card(std::shared_ptr<const Vendor> vendor, int ordinal) {
  return std::make_shared<CardDriver>(std::move(vendor), ordinal);
}

}  // namespace heddle::runtime::gpu
