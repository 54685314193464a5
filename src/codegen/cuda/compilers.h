#pragma once

#include <filesystem>
#include <string>

/// NVIDIA's own compilers. An architecture is written like "sm_90".
namespace heddle::codegen {

struct NvidiaCode {
  std::string ptx;
  std::string cubin;
};

/// The library that `compile_with_nvrtc` uses.
std::filesystem::path find_nvrtc();

/// Compiles CUDA C++ that includes no headers.
NvidiaCode compile_with_nvrtc(const std::string& source, const std::string& architecture);

/// The cubin, or nothing if ptxas is not installed.
std::string assemble_with_ptxas(const std::string& ptx, const std::string& architecture);
/// What it says of each kernel's registers, stack and shared memory, or likewise nothing.
std::string report_of_ptxas(const std::string& ptx, const std::string& architecture);

}  // namespace heddle::codegen
