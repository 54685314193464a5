#include <array>

#include "runtime/gpu/vendor.h"
#include "support/error.h"

namespace heddle::runtime::gpu {
namespace {

/// HIP 5's hipDeviceProp_t, with room to spare. HIP 6 and 7 changed the structure, but gave its function a
/// new name too, and keep this layout under the old name.
struct alignas(8) Properties {
  std::array<char, 396> before;
  std::array<char, 256> architecture;  ///< With features after it: "gfx942:sramecc+:xnack-".
  std::array<char, 4096> after;
};

class Hip final : public Vendor {
 public:
  // The name without a version comes first, since it finds the copy that PyTorch may have loaded already.
  Hip()
      : Vendor({"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                "/opt/rocm/lib/libamdhip64.so"},
               "install the HIP runtime of ROCm 5, 6 or 7") {
    bind_functions();
    int count = 0;
    int status = init_.address(0);
    if (status == 0) status = functions_.device_count.address(&count);
    if (status != 0) {
      throw MissingDeviceError(fmt::format(
          "HIP finds no card that it can use: {}; it needs the amdgpu kernel driver, and access to /dev/kfd",
          describe_error(status)));
    }
  }

  bool can_run(const Card& card, std::string_view architecture) const override {
    return card.architecture == architecture;
  }

  std::unique_ptr<Selector> select(int ordinal) const override {
    return std::make_unique<CurrentDevice>(*this, ordinal);
  }

  CodeHandle load(const Card& /*card*/, const Code& code) const override {
    CodeHandle loaded{};
    call(functions_.load, &loaded, code.library.data());
    return loaded;
  }

  uintptr_t end_of_launch_options() const override { return 3; }
  Device::Kind kind() const override { return Device::Kind::rocm; }

 private:
  class CurrentDevice final : public Selector {
   public:
    CurrentDevice(const Hip& hip, int ordinal) : hip_(hip), ordinal_(ordinal) {}

    int enter() const override {
      int previous = 0;
      hip_.call(hip_.get_device_, &previous);
      if (previous != ordinal_) hip_.call(hip_.set_device_, ordinal_);
      return previous;
    }

    void leave(int previous) const noexcept override {
      if (previous != ordinal_) hip_.set_device_.address(previous);
    }

   private:
    const Hip& hip_;
    int ordinal_;
  };

  void bind_functions() {
    error_name_ = reinterpret_cast<decltype(error_name_)>(find_symbol("hipGetErrorName"));
    bind(init_, "hipInit");
    bind(properties_, "hipGetDeviceProperties");
    bind(get_device_, "hipGetDevice");
    bind(set_device_, "hipSetDevice");
    bind(functions_.device_count, "hipGetDeviceCount");
    bind(functions_.device_at, "hipDeviceGet");
    bind(functions_.device_name, "hipDeviceGetName");
    bind(functions_.device_memory, "hipDeviceTotalMem");
    bind(functions_.allocate, "hipMalloc");
    bind(functions_.free, "hipFree");
    bind(functions_.allocate_pinned, "hipHostMalloc");
    bind(functions_.free_pinned, "hipHostFree");
    bind(functions_.copy_to_device, "hipMemcpyHtoDAsync");
    bind(functions_.copy_to_host, "hipMemcpyDtoHAsync");
    bind(functions_.copy_on_device, "hipMemcpyDtoDAsync");
    bind(functions_.fill, "hipMemsetD8Async");
    bind(functions_.load, "hipModuleLoadData");
    bind(functions_.unload, "hipModuleUnload");
    bind(functions_.find_kernel, "hipModuleGetFunction");
    bind(functions_.launch, "hipModuleLaunchKernel");
    bind(functions_.create_stream, "hipStreamCreateWithFlags");
    bind(functions_.destroy_stream, "hipStreamDestroy");
    bind(functions_.synchronize, "hipStreamSynchronize");
    bind(functions_.wait, "hipStreamWaitEvent");
    bind(functions_.add_callback, "hipStreamAddCallback");
    bind(functions_.create_event, "hipEventCreateWithFlags");
    bind(functions_.destroy_event, "hipEventDestroy");
    bind(functions_.record, "hipEventRecord");
    bind(functions_.milliseconds_between, "hipEventElapsedTime");
    bind_graphs({"hipStreamBeginCapture", "hipStreamEndCapture", "hipGraphInstantiateWithFlags",
                 "hipGraphDestroy", "hipGraphLaunch", "hipGraphExecDestroy"});
  }

  std::string describe_error(int status) const override { return error_name_(status); }

  std::string architecture_of(int ordinal) const override {
    Properties properties{};
    call(properties_, &properties, ordinal);
    properties.architecture.back() = '\0';
    const std::string name = properties.architecture.data();
    return name.substr(0, name.find(':'));
  }

  const char* (*error_name_)(int) = nullptr;
  Function<unsigned> init_;
  Function<Properties*, int> properties_;
  Function<int*> get_device_;
  Function<int> set_device_;
};

}  // namespace

std::shared_ptr<const Vendor> open_hip() { return std::make_shared<Hip>(); }

}  // namespace heddle::runtime::gpu
