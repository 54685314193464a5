// Programs under a memory limit in the emulator, which runs copies as early or as late as their events allow.

#include "driver/pipeline.h"
#include "emulator/driver.h"
#include "relay/graphs.h"
#include "runtime/executor.h"
#include "runtime/gpu/machine.h"
#include "topi/matmul.h"

namespace heddle::driver {
namespace {

using namespace runtime::gpu;
using emulator::OtherStreams;

enum class Waiter : uint8_t { nobody, kernels, copies };

/// The emulator, except that it leaves out one wait of one side.
class Forgetful final : public Driver {
 public:
  Forgetful(OtherStreams timing, Waiter waiter, int which)
      : inner_(emulator::open_driver(timing)), waiter_(waiter), which_(which) {}

  void wait(Stream stream, Event event) override {
    const bool matches = waiter_ == (stream == kernels_ ? Waiter::kernels : Waiter::copies);
    if (!matches || waits_++ != which_) inner_->wait(stream, event);
  }
  Stream create_stream() override {
    const Stream stream = inner_->create_stream();
    if (!kernels_) kernels_ = stream;
    return stream;
  }

  Address allocate(size_t bytes) override { return inner_->allocate(bytes); }
  void copy_to_device(Address to, const void* from, size_t bytes, Stream stream) override {
    inner_->copy_to_device(to, from, bytes, stream);
  }
  void copy_to_host(void* to, Address from, size_t bytes, Stream stream) override {
    inner_->copy_to_host(to, from, bytes, stream);
  }
  void copy_on_device(Address to, Address from, size_t bytes, Stream stream) override {
    inner_->copy_on_device(to, from, bytes, stream);
  }
  void fill_with_zeros(Address to, size_t bytes, Stream stream) override {
    inner_->fill_with_zeros(to, bytes, stream);
  }
  CodeHandle load(const runtime::Code& code) override { return inner_->load(code); }
  KernelHandle find_kernel(CodeHandle code, const std::string& name) override {
    return inner_->find_kernel(code, name);
  }
  void launch(KernelHandle kernel, uint32_t blocks, uint32_t threads, uint32_t shared_bytes,
              std::span<const Address> args, Stream stream) override {
    inner_->launch(kernel, blocks, threads, shared_bytes, args, stream);
  }
  void synchronize(Stream stream) override { inner_->synchronize(stream); }
  Event create_event() override { return inner_->create_event(); }
  void record(Event event, Stream stream) override { inner_->record(event, stream); }
  double seconds_between(Event from, Event to) override { return inner_->seconds_between(from, to); }
  void release(Address memory) noexcept override { inner_->release(memory); }
  void release(CodeHandle code) noexcept override { inner_->release(code); }
  void release(Stream stream) noexcept override { inner_->release(stream); }
  void release(Event event) noexcept override { inner_->release(event); }
  void release(runtime::gpu::Recording recording) noexcept override { inner_->release(recording); }

 private:
  std::shared_ptr<Driver> inner_;
  Waiter waiter_;
  int which_;
  std::optional<Stream> kernels_;  ///< A machine makes it before any other.
  int waits_ = 0;
};

class Streaming : public testing::TestWithParam<const char*> {
 protected:
  static constexpr int64_t width = 16;
  static constexpr int64_t weight_bytes = width * width * 4;

  /// A chain of matmuls.
  static runtime::Executable compile(std::optional<int64_t> limit) {
    relay::Graph graph;
    relay::ValueId x = add_input(graph, "x", DType::f32, {2, width});
    for (int layer = 0; layer < 8; ++layer) {
      const relay::ValueId w = add_constant(graph, "w", relay::scrambled(DType::f32, {width, width}, layer));
      x = add_node(graph, {.op = "matmul", .inputs = {x, w}},
                   [](const relay::Tensors& in) { return relay::Tensors{topi::matmul(in[0], in[1])}; })[0];
    }
    graph.outputs = {{"y", x}};
    return runtime::Executable(
        build_program(std::move(graph), {.target = GetParam(), .memory_limit = limit}));
  }

  /// None if the emulator objects.
  static std::optional<std::vector<float>> run(const runtime::Executable& executable, OtherStreams timing,
                                               Waiter forgotten = Waiter::nobody, int which = 0) {
    runtime::Executor executor(
        make_machine(std::make_shared<Residence>(std::make_shared<Forgetful>(timing, forgotten, which))));
    const Arrays inputs{{"x", relay::scrambled(DType::f32, {2, width}, 0.5)}};
    Arrays outputs;
    executor.prepare(executable, inputs, outputs);
    try {
      executor.run();
    } catch (const Error&) {
      return std::nullopt;
    }
    const std::span<float> y = outputs.at("y").elements<float>();
    return std::vector(y.begin(), y.end());
  }
};

TEST_P(Streaming, IsRightWithEveryWaitAndWrongWithoutOne) {
  const auto expected = run(compile(std::nullopt), OtherStreams::late);
  ASSERT_TRUE(expected);
  const runtime::Executable limited = compile(3 * weight_bytes);
  EXPECT_EQ(run(limited, OtherStreams::early), expected);
  EXPECT_EQ(run(limited, OtherStreams::late), expected);

  const auto is_await = [](const runtime::Step& step) {
    return std::holds_alternative<runtime::Await>(step);
  };
  const auto prefetches = std::ranges::count_if(limited.program().steps, is_await);
  ASSERT_GE(prefetches, 6);
  for (int wait = 0; wait < prefetches; ++wait)
    EXPECT_NE(run(limited, OtherStreams::late, Waiter::kernels, wait), expected)
        << "a kernel's wait " << wait;
  // The first copies go to space that no kernel has used.
  for (int wait = 2; wait < prefetches; ++wait)
    EXPECT_NE(run(limited, OtherStreams::early, Waiter::copies, wait), expected) << "a copy's wait " << wait;
}

INSTANTIATE_TEST_SUITE_P(, Streaming, testing::Values("cuda:sm_90", "nvptx:sm_80", "rocm:gfx942"));

}  // namespace
}  // namespace heddle::driver
