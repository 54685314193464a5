#include "codegen/llvm/gpu_library.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/TargetParser.h>

#include "codegen/cuda/compilers.h"
#include "codegen/llvm/gpu_kernel.h"
#include "codegen/llvm/linker.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/passes.h"
#include "codegen/toolkits.h"
#include "support/error.h"

namespace heddle::codegen {
namespace {

/// ROCm 5 and every later release load this version.
constexpr int code_object_version = 500;

bool is_kernel(const llvm::GlobalValue& value) {
  const auto* function = llvm::dyn_cast<llvm::Function>(&value);
  return function != nullptr && function->hasKernelCallingConv();
}

bool calls_library(const llvm::Module& module) {
  return std::ranges::any_of(module, [](const llvm::Function& function) {
    // libdevice asks about the target through this call, which the optimiser answers.
    return function.isDeclaration() && !function.isIntrinsic() && function.getName() != "__nvvm_reflect";
  });
}

/// Copies in the functions that the kernels call, to be inlined and then dropped.
void link_math_library(llvm::Module& module, const std::string& path) {
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library = llvm::getLazyIRFileModule(path, problem, module.getContext());
  if (library == nullptr) fail("cannot read {}: {}", path, problem.getMessage().str());
  if (llvm::Error error = library->materializeMetadata())
    fail("cannot read {}: {}", path, llvm::toString(std::move(error)));
  // Its flags and language versions describe how the library was built, and not our kernels.
  while (!library->named_metadata_empty()) library->eraseNamedMetadata(&*library->named_metadata_begin());
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded) ||
      calls_library(module))
    fail("{} lacks functions that the kernels need; reinstall it", path);

  for (llvm::GlobalValue& value : module.global_values()) {
    if (!value.isDeclaration() && !is_kernel(value)) value.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || is_kernel(function)) continue;
    function.removeFnAttr("target-features");
    function.removeFnAttr(llvm::Attribute::OptimizeNone);
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

/// ocml reads its options from constants. The libraries that define them exist only for some architectures.
void define_ocml_options(llvm::Module& module, const Target& target) {
  const llvm::AMDGPU::IsaVersion isa = llvm::AMDGPU::getIsaVersion(target.cpu);
  const std::initializer_list<std::pair<const char*, unsigned>> options{
      {"__oclc_ISA_version", isa.Major * 1000 + isa.Minor * 100 + isa.Stepping},
      {"__oclc_ABI_version", code_object_version},
      {"__oclc_wavefrontsize64", target.warp_size == 64 ? 1 : 0},
      {"__oclc_correctly_rounded_sqrt32", 1},
      {"__oclc_daz_opt", 0},
      {"__oclc_finite_only_opt", 0},
      {"__oclc_unsafe_math_opt", 0}};
  for (const auto& [name, value] : options) {
    if (llvm::GlobalVariable* option = module.getNamedGlobal(name)) {
      option->setInitializer(llvm::ConstantInt::get(option->getValueType(), value));
      option->setLinkage(llvm::GlobalValue::InternalLinkage);
    }
  }
}

}  // namespace

GpuLibrary compile_with_llvm(const std::vector<tir::DeviceKernel>& kernels, const Target& target) {
  const bool is_amd = target.backend == Backend::rocm;
  const std::string math_library = is_amd ? find_ocml() : find_libdevice();

  llvm::LLVMContext context;
  const auto machine = make_machine(target);
  const auto module = make_module("kernels", context, *machine);
  if (is_amd) module->addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", code_object_version);
  const auto emit_kernel = is_amd ? emit_amdgpu_kernel : emit_nvptx_kernel;
  for (const tir::DeviceKernel& kernel : kernels) emit_kernel(kernel, target, *module);
  verify(*module);

  // Two equal calls are easy to merge, but not once each has become a function's worth of branches.
  merge_repeats(*module, *machine);
  if (calls_library(*module)) link_math_library(*module, math_library);
  if (is_amd) define_ocml_options(*module, target);
  optimize(*module, *machine);

  GpuLibrary library{.source = to_text(*module)};
  library.assembly = emit_assembly(*module, *machine);
  library.portable = is_amd ? library.source : library.assembly;
  library.binary = is_amd ? link_shared_object({assemble(library.assembly, *machine)})
                          : assemble_with_ptxas(library.assembly, target.cpu);
  return library;
}

}  // namespace heddle::codegen
