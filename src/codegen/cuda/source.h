#pragma once

#include "support/target.h"
#include "tir/device_kernel.h"

namespace heddle::codegen {

/// One file of CUDA C++ that needs no headers, for kernels with no 16-bit float arithmetic.
std::string write_cuda_source(const std::vector<tir::DeviceKernel>& kernels, const Target& target);

}  // namespace heddle::codegen
