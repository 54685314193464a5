#pragma once

#include "support/target.h"
#include "tir/device_kernel.h"

namespace llvm {
class Module;
}

namespace heddle::codegen {

// Each adds a kernel to a module, and declares the functions of libdevice or ocml that it calls.
void emit_nvptx_kernel(const tir::DeviceKernel& kernel, const Target& target, llvm::Module& module);
void emit_amdgpu_kernel(const tir::DeviceKernel& kernel, const Target& target, llvm::Module& module);

}  // namespace heddle::codegen
