#include "codegen/gpu.h"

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

/// GPUs have no atomic instructions for a thread's own memory, and need none.
void relax_private_atomics(Body& body) {
  std::vector<Buffer> private_buffers;
  walk(body, [&](Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>(); allocate != nullptr && !allocate->shared_offset)
      push_unique(private_buffers, allocate->buffer);
    if (const auto* add = stmt.as<Atomic>(); add != nullptr && contains(private_buffers, add->target->buffer))
      stmt = Store{{{add->target, add->target + add->value}}};
  });
}

DeviceKernel prepare(DeviceKernel kernel, const Target& target) {
  drop_prefetches(kernel.func.body);
  relax_private_atomics(kernel.func.body);
  emulate_half_floats(kernel.func, native_halves(target));
  return kernel;
}

}  // namespace

GpuLibrary compile_for_gpu(const std::vector<DeviceKernel>& kernels, const Target& target) {
  if (!target.is_gpu()) fail("target \"{}\" is not a GPU", target.name);
  const auto prepared =
      map_to_vector(kernels, [&](const DeviceKernel& kernel) { return prepare(kernel, target); });
  if (target.backend != Backend::cuda) return compile_with_llvm(prepared, target);

  std::string source = write_cuda_source(prepared);
  NvidiaCode code = compile_with_nvrtc(source, target.cpu);
  return {.binary = std::move(code.cubin),
          .portable = code.ptx,
          .source = std::move(source),
          .assembly = code.ptx};
}

}  // namespace heddle::codegen
