#include <dlfcn.h>

#include <array>
#include <memory>

#include "codegen/cuda/compilers.h"
#include "codegen/toolkits.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/shared_library.h"

namespace heddle::codegen {
namespace {

using Program = void*;

/// NVRTC opens its library of built-in functions by name alone, which finds one that is already loaded.
void load_builtins_beside(const std::filesystem::path& nvrtc) {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(nvrtc.parent_path(), unreadable)) {
    if (entry.path().filename().string().starts_with("libnvrtc-builtins.so."))
      const SharedLibrary builtins({entry.path()});
  }
}

/// The library stays loaded, so opening it again is cheap.
class Nvrtc {
 public:
  Nvrtc() {
    if (library_.is_open()) {
      load_builtins_beside(library_.file());
      return;
    }
    const std::string problem = library_.problem().empty() ? "" : fmt::format(" ({})", library_.problem());
    fail(
        "the cuda target needs NVRTC, which was not found{}; install the CUDA Toolkit and set CUDA_HOME, or "
        "run `pip install nvidia-cuda-nvrtc`",
        problem);
  }

  /// Returns an nvrtcResult, of which 0 is success. The arguments must have the parameters' exact types.
  template <class... Args>
  int try_call(const std::string& name, Args... args) const {
    return function<int(Args...)>(name)(args...);
  }

  template <class... Args>
  void call(const std::string& name, Args... args) const {
    if (const int result = try_call(name, args...); result != 0)
      fail("{} failed: {}", name, describe(result));
  }

  std::string describe(int result) const { return function<const char*(int)>("nvrtcGetErrorString")(result); }

  /// `kind` is "CUBIN", "PTX" or "ProgramLog".
  std::string bytes_of(Program program, const std::string& kind) const {
    size_t size = 0;
    call("nvrtcGet" + kind + "Size", program, &size);
    std::string bytes(size, '\0');
    call("nvrtcGet" + kind, program, bytes.data());
    return bytes;
  }

  std::string text_of(Program program, const std::string& kind) const {
    std::string text = bytes_of(program, kind);
    while (text.ends_with('\0')) text.pop_back();
    return text;
  }

  std::filesystem::path file() const {
    Dl_info place{};
    dladdr(function<void>("nvrtcVersion"), &place);
    return place.dli_fname;
  }

  void check_support(const std::string& architecture) const {
    int count = 0;
    call("nvrtcGetNumSupportedArchs", &count);
    std::vector<int> numbers(count);
    call("nvrtcGetSupportedArchs", numbers.data());
    const auto supported = map_to_vector(numbers, [](int number) { return fmt::format("sm_{}", number); });
    if (contains(supported, architecture)) return;
    int major = 0, minor = 0;
    call("nvrtcVersion", &major, &minor);
    fail("NVRTC {}.{} cannot compile for {}, only for {}; install a CUDA Toolkit that can, and set CUDA_HOME",
         major, minor, architecture, join(supported));
  }

 private:
  template <class Signature>
  Signature* function(const std::string& name) const {
    void* address = library_.find(name.c_str());
    if (address == nullptr) fail("this NVRTC has no {}; install CUDA 12 or later", name);
    return reinterpret_cast<Signature*>(address);
  }

  SharedLibrary library_{nvrtc_candidates()};
};

}  // namespace

std::filesystem::path find_nvrtc() { return Nvrtc().file(); }

NvidiaCode compile_with_nvrtc(const std::string& source, const std::string& architecture) {
  const Nvrtc nvrtc;
  nvrtc.check_support(architecture);

  Program program = nullptr;
  const char* const* no_headers = nullptr;
  nvrtc.call("nvrtcCreateProgram", &program, source.c_str(), "kernels.cu", 0, no_headers, no_headers);
  const auto destroy = [&](Program* owned) { nvrtc.try_call("nvrtcDestroyProgram", owned); };
  const std::unique_ptr<Program, decltype(destroy)> owner(&program, destroy);

  const std::string architecture_option = "--gpu-architecture=" + architecture;
  const std::array options{architecture_option.c_str(), "--std=c++17", "--disable-warnings"};
  const int result =
      nvrtc.try_call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  if (result != 0)
    fail("NVRTC cannot compile the kernels ({}): {}", nvrtc.describe(result),
         nvrtc.text_of(program, "ProgramLog"));
  return {.ptx = nvrtc.text_of(program, "PTX"), .cubin = nvrtc.bytes_of(program, "CUBIN")};
}

}  // namespace heddle::codegen
