#include <charconv>

#include "runtime/gpu/vendor.h"
#include "support/error.h"

namespace heddle::runtime::gpu {
namespace {

enum class CudaContext : uintptr_t {};

constexpr int compute_capability_major = 75;  // Of CUdevice_attribute.
constexpr int compute_capability_minor = 76;
constexpr int most_dynamic_shared_bytes = 8;  // Of CUfunction_attribute.
constexpr int unsupported_ptx_version = 222;  // Of CUresult.

/// Of "sm_90", 90.
int capability_of(std::string_view architecture) {
  if (architecture.starts_with("sm_")) architecture.remove_prefix(3);
  int number = 0;
  std::from_chars(architecture.begin(), architecture.end(), number);
  return number;
}

class Cuda final : public Vendor {
 public:
  Cuda() : Vendor({"libcuda.so.1"}, "install a current NVIDIA driver") {
    bind_functions();
    const int status = init_.address(0);
    if (status != 0) {
      throw MissingDeviceError(fmt::format(
          "the NVIDIA driver finds no card that it can use: cuInit failed with {}", describe_error(status)));
    }
  }

  bool can_run(const Card& card, std::string_view architecture) const override {
    return capability_of(card.architecture) >= capability_of(architecture);  // PTX runs on any later card.
  }

  std::unique_ptr<Selector> select(int ordinal) const override {
    return std::make_unique<PrimaryContext>(*this, device_at(ordinal));
  }

  CodeHandle load(const Card& card, const Code& code) const override {
    CodeHandle loaded{};
    // A cubin runs only within its major version. Past that, the driver compiles the PTX.
    const bool cubin_suits = !code.library.empty() &&
                             capability_of(card.architecture) / 10 == capability_of(code.architecture) / 10;
    if (cubin_suits && functions_.load.address(&loaded, code.library.data()) == 0) return loaded;
    const int status = functions_.load.address(&loaded, code.portable.c_str());
    if (status == unsupported_ptx_version) {
      throw MissingDeviceError(fmt::format(
          "the NVIDIA driver is older than the CUDA Toolkit that compiled this module ({}); install a newer "
          "driver, or compile with an older toolkit",
          describe_error(status)));
    }
    check(functions_.load.name, status);
    return loaded;
  }

  void allow_shared_bytes(const Card& card, KernelHandle kernel, uint32_t bytes) const override {
    const int status =
        set_kernel_attribute_.address(kernel, most_dynamic_shared_bytes, static_cast<int>(bytes));
    if (status == 0) return;
    fail("the {} cannot give a kernel {} bytes of shared memory ({}); compile for its own architecture, {}",
         card.name, bytes, describe_error(status), card.architecture);
  }

  uintptr_t end_of_launch_options() const override { return 0; }
  Device::Kind kind() const override { return Device::Kind::cuda; }

 private:
  /// The context that the CUDA runtime, and so PyTorch, uses too.
  class PrimaryContext final : public Selector {
   public:
    PrimaryContext(const Cuda& cuda, int device) : cuda_(cuda), device_(device) {
      cuda_.call(cuda_.retain_context_, &context_, device_);
    }
    ~PrimaryContext() override { cuda_.release_context_.address(device_); }

    int enter() const override {
      cuda_.call(cuda_.push_context_, context_);
      return 0;
    }

    void leave(int /*previous*/) const noexcept override {
      CudaContext popped{};
      cuda_.pop_context_.address(&popped);
    }

   private:
    const Cuda& cuda_;
    int device_;
    CudaContext context_{};
  };

  /// The names are those to which cuda.h maps the documented ones. Without "_v2", some take 32-bit addresses.
  void bind_functions() {
    bind(init_, "cuInit");
    bind(error_name_, "cuGetErrorName");
    bind(error_text_, "cuGetErrorString");
    bind(attribute_, "cuDeviceGetAttribute");
    bind(set_kernel_attribute_, "cuFuncSetAttribute");
    bind(retain_context_, "cuDevicePrimaryCtxRetain");
    bind(release_context_, "cuDevicePrimaryCtxRelease_v2");
    bind(push_context_, "cuCtxPushCurrent_v2");
    bind(pop_context_, "cuCtxPopCurrent_v2");
    bind(functions_.device_count, "cuDeviceGetCount");
    bind(functions_.device_at, "cuDeviceGet");
    bind(functions_.device_name, "cuDeviceGetName");
    bind(functions_.device_memory, "cuDeviceTotalMem_v2");
    bind(functions_.allocate, "cuMemAlloc_v2");
    bind(functions_.free, "cuMemFree_v2");
    bind(functions_.allocate_pinned, "cuMemHostAlloc");
    bind(functions_.free_pinned, "cuMemFreeHost");
    bind(functions_.copy_to_device, "cuMemcpyHtoDAsync_v2");
    bind(functions_.copy_to_host, "cuMemcpyDtoHAsync_v2");
    bind(functions_.copy_on_device, "cuMemcpyDtoDAsync_v2");
    bind(functions_.fill, "cuMemsetD8Async");
    bind(functions_.load, "cuModuleLoadData");
    bind(functions_.unload, "cuModuleUnload");
    bind(functions_.find_kernel, "cuModuleGetFunction");
    bind(functions_.launch, "cuLaunchKernel");
    bind(functions_.create_stream, "cuStreamCreate");
    bind(functions_.destroy_stream, "cuStreamDestroy_v2");
    bind(functions_.synchronize, "cuStreamSynchronize");
    bind(functions_.wait, "cuStreamWaitEvent");
    bind(functions_.add_callback, "cuStreamAddCallback");
    bind(functions_.create_event, "cuEventCreate");
    bind(functions_.destroy_event, "cuEventDestroy_v2");
    bind(functions_.record, "cuEventRecord");
    bind(functions_.milliseconds_between, "cuEventElapsedTime");  // Only recent drivers have a "_v2".
    bind_graphs({"cuStreamBeginCapture_v2", "cuStreamEndCapture", "cuGraphInstantiateWithFlags",
                 "cuGraphDestroy", "cuGraphLaunch", "cuGraphExecDestroy"});
  }

  std::string describe_error(int status) const override {
    const char* name = nullptr;
    const char* text = nullptr;
    if (error_name_.address(status, &name) != 0 || error_text_.address(status, &text) != 0)
      return fmt::format("error {}", status);
    return fmt::format("{} ({})", name, text);
  }

  std::string architecture_of(int ordinal) const override {
    int major = 0;
    int minor = 0;
    call(attribute_, &major, compute_capability_major, device_at(ordinal));
    call(attribute_, &minor, compute_capability_minor, device_at(ordinal));
    return fmt::format("sm_{}{}", major, minor);
  }

  Function<unsigned> init_;
  Function<int, const char**> error_name_;
  Function<int, const char**> error_text_;
  Function<int*, int, int> attribute_;
  Function<KernelHandle, int, int> set_kernel_attribute_;
  Function<CudaContext*, int> retain_context_;
  Function<int> release_context_;
  Function<CudaContext> push_context_;
  Function<CudaContext*> pop_context_;
};

}  // namespace

std::shared_ptr<const Vendor> open_cuda() { return std::make_shared<Cuda>(); }

}  // namespace heddle::runtime::gpu
