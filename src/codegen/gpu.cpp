#include "codegen/gpu.h"

#include "codegen/atomics.h"
#include "codegen/cuda/compilers.h"
#include "codegen/cuda/source.h"
#include "codegen/half_floats.h"
#include "codegen/llvm/gpu_library.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

namespace {

/// The 16-bit floats that the target rounds to in one instruction.
std::vector<DType> native_halves(const Target& target) {
  if (target.backend == Backend::rocm || target.cpu.starts_with("sm_7")) return {DType::f16};
  return {DType::f16, DType::bf16};
}

void drop_prefetches(Body& body) {
  std::erase_if(body, [](const Stmt& stmt) { return stmt.as<Prefetch>() != nullptr; });
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) drop_prefetches(*inner);
  }
}

DeviceKernel prepare(DeviceKernel kernel, const Target& target) {
  drop_prefetches(kernel.func.body);
  relax_uncontended_atomics(kernel.func, /*is_device_code=*/true);
  emulate_half_floats(kernel.func, native_halves(target));
  return kernel;
}

}  // namespace

GpuLibrary compile_for_gpu(const std::vector<DeviceKernel>& kernels, const Target& target) {
  if (!target.is_gpu()) fail("target \"{}\" is not a GPU", target.name);
  const auto prepared =
      map_to_vector(kernels, [&](const DeviceKernel& kernel) { return prepare(kernel, target); });
  if (target.backend != Backend::cuda) return compile_with_llvm(prepared, target);

  std::string source = write_cuda_source(prepared, target);
  NvidiaCode code = compile_with_nvrtc(source, target.cpu);
  return {.binary = std::move(code.cubin),
          .portable = code.ptx,
          .source = std::move(source),
          .assembly = code.ptx};
}

}  // namespace heddle::codegen
