#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

/// Finds the vendors' files when they are first needed, so that building Heddle needs none of them.
///
/// CUDA's are sought in $CUDA_HOME, $CUDA_PATH, /usr/local/cuda, NVIDIA's Python packages and the system's
/// own folders, or only in $HEDDLE_CUDA_HOME if that is set. ROCm's are sought in $ROCM_PATH, /opt/rocm and
/// the system's folders, or only in $HIP_DEVICE_LIB_PATH.
namespace heddle::codegen {

/// Where Python keeps packages: around Heddle's own package, and in each environment that is in use.
std::vector<std::filesystem::path> python_package_folders();

/// Names to try with `dlopen`, best first.
std::vector<std::string> nvrtc_candidates();
std::optional<std::filesystem::path> find_ptxas();

/// The libraries of mathematical functions, as LLVM bitcode. If one is missing, the error says what to
/// install.
std::filesystem::path find_libdevice();
std::filesystem::path find_ocml();

}  // namespace heddle::codegen
