#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include "codegen/atomics.h"
#include "codegen/cpu.h"
#include "codegen/fast_math.h"
#include "codegen/half_floats.h"
#include "codegen/llvm/cpu_kernel.h"
#include "codegen/llvm/linker.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/passes.h"
#include "support/parallel.h"

namespace heddle::codegen {
namespace {

struct CompiledKernel {
  int64_t workspace_bytes = 0;
  std::string ir;
  std::string assembly;
  std::string object;
};

CompiledKernel compile_kernel(tir::Func kernel, const Target& target) {
  relax_uncontended_atomics(kernel, /*is_device_code=*/false);
  emulate_half_floats(kernel);
  expand_math(kernel);

  llvm::LLVMContext context;
  const auto machine = make_machine(target);
  const auto module = make_module(kernel.name, context, *machine);
  CompiledKernel compiled{.workspace_bytes = emit_cpu_kernel(kernel, target, *module)};
  verify(*module);
  optimize(*module, *machine);
  compiled.ir = to_text(*module);
  compiled.assembly = emit_assembly(*module, *machine);
  compiled.object = assemble(compiled.assembly, *machine);
  return compiled;
}

}  // namespace

CpuLibrary compile_for_cpu(const std::vector<tir::Func>& kernels, const Target& target) {
  // The linker needs at least one object.
  if (kernels.empty()) return {.shared_object = compile_for_cpu({{.name = "nothing"}}, target).shared_object};
  std::vector<CompiledKernel> compiled(kernels.size());
  for_each_index_in_parallel("generating code", kernels.size(),
                             [&](size_t i) { compiled[i] = compile_kernel(kernels[i], target); });

  CpuLibrary library;
  std::vector<std::string> objects;
  for (CompiledKernel& kernel : compiled) {
    library.workspace_bytes.push_back(kernel.workspace_bytes);
    library.ir += kernel.ir + "\n";
    library.assembly += kernel.assembly + "\n";
    objects.push_back(std::move(kernel.object));
  }
  library.shared_object = link_shared_object(objects);
  return library;
}

}  // namespace heddle::codegen
