#pragma once

#include "codegen/parse_target.h"
#include "tir/device_kernel.h"

namespace heddle::codegen {

struct GpuLibrary {
  std::string binary;    ///< A cubin, or a linked code object. Each kernel is under its function's name.
  std::string portable;  ///< One module of PTX, or of the optimised LLVM IR that entered the AMDGPU back end.
  std::string source;    ///< CUDA C++, or LLVM IR.
  std::string assembly;  ///< PTX, or GCN assembly.
};

/// Each kernel takes its inputs, its outputs, a `runtime::BadIndex` and its symbolic extents.
GpuLibrary compile_for_gpu(const std::vector<tir::DeviceKernel>& kernels, const Target& target);

}  // namespace heddle::codegen
