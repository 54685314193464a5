#include "codegen/toolkits.h"

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>

#include "support/containers.h"
#include "support/error.h"

namespace heddle::codegen {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// The folders that an environment variable lists.
Paths folders_in(const char* variable) {
  Paths folders;
  const char* value = std::getenv(variable);
  std::istringstream list(value == nullptr ? "" : value);
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

/// What lies in `folder` under a name that starts with `prefix`, in descending order of name.
Paths entries_of(const fs::path& folder, std::string_view prefix) {
  Paths found;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().filename().string().starts_with(prefix)) found.push_back(entry.path());
  }
  std::ranges::sort(found, std::greater());
  return found;
}

std::optional<fs::path> first_file(const Paths& roots, const Paths& names) {
  for (const fs::path& root : roots) {
    for (const fs::path& name : names) {
      if (std::error_code unreadable; fs::is_regular_file(root / name, unreadable)) return root / name;
    }
  }
  return std::nullopt;
}

bool cuda_is_pinned() { return !folders_in("HEDDLE_CUDA_HOME").empty(); }

Paths cuda_roots() {
  if (cuda_is_pinned()) return folders_in("HEDDLE_CUDA_HOME");
  Paths roots = concatenate(folders_in("CUDA_HOME"), folders_in("CUDA_PATH"), {"/usr/local/cuda"});
  for (const fs::path& packages : python_package_folders()) {
    // CUDA 13's packages share one folder; CUDA 12's have one each.
    for (const char* package : {"cu13", "cuda_nvrtc", "cuda_nvcc"})
      roots.push_back(packages / "nvidia" / package);
  }
  return concatenate(roots, folders_in("CONDA_PREFIX"), {"/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit"});
}

}  // namespace

Paths python_package_folders() {
  Paths folders = folders_in("PYTHONPATH");
  static const char inside_heddle = 0;
  if (Dl_info self{}; dladdr(&inside_heddle, &self) != 0 && fs::path(self.dli_fname).is_absolute())
    folders.push_back(fs::path(self.dli_fname).parent_path().parent_path());
  Paths prefixes = concatenate(folders_in("VIRTUAL_ENV"), folders_in("CONDA_PREFIX"));
  for (const fs::path& programs : folders_in("PATH")) push_unique(prefixes, programs.parent_path());
  for (const fs::path& prefix : prefixes) {
    for (const fs::path& python : entries_of(prefix / "lib", "python3")) {
      folders.push_back(python / "site-packages");
      folders.push_back(python / "dist-packages");
    }
  }
  return folders;
}

std::vector<std::string> nvrtc_candidates() {
  const Paths names{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
  std::vector<std::string> candidates;
  for (const fs::path& root : cuda_roots()) {
    if (const auto library = first_file({root / "lib64", root / "lib"}, names))
      candidates.push_back(*library);
  }
  if (!cuda_is_pinned()) candidates.insert(candidates.end(), names.begin(), names.end());
  return candidates;
}

std::optional<fs::path> find_ptxas() {
  if (auto in_toolkit = first_file(cuda_roots(), {"bin/ptxas"}); in_toolkit || cuda_is_pinned())
    return in_toolkit;
  return first_file(folders_in("PATH"), {"ptxas"});
}

fs::path find_libdevice() {
  if (const auto found =
          first_file(cuda_roots(), {"nvvm/libdevice/libdevice.10.bc", "libdevice/libdevice.10.bc"}))
    return *found;
  fail(
      "the nvptx target needs libdevice.10.bc, which was not found; install the CUDA Toolkit and set "
      "CUDA_HOME, or run `pip install nvidia-cuda-nvcc`");
}

fs::path find_ocml() {
  Paths folders = folders_in("HIP_DEVICE_LIB_PATH");
  if (folders.empty()) {
    const Paths system{"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"};
    for (const fs::path& root : concatenate(folders_in("ROCM_PATH"), {"/opt/rocm"}, system))
      folders.push_back(root / "amdgcn/bitcode");
  }
  if (const auto found = first_file(folders, {"ocml.bc"})) return *found;
  fail(
      "the rocm target needs ocml.bc, which was not found; install the package rocm-device-libs, or set "
      "HIP_DEVICE_LIB_PATH to the folder that holds it");
}

}  // namespace heddle::codegen
