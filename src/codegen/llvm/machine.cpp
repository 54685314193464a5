#include "codegen/llvm/machine.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <unistd.h>

#include <array>
#include <mutex>

#include "support/containers.h"
#include "support/error.h"

namespace heddle::codegen {
namespace {

struct Architecture {
  const char* triple;
  const char* baseline_cpu;
  /// The optional instruction sets that kernels may use. A processor's others are switched off, so that a
  /// module demands nothing that it does not need, and nothing that the runtime cannot check.
  std::vector<std::string> features;
};

const std::array<Architecture, 2>& architectures() {
  static const std::array<Architecture, 2> all{{
      {"x86_64-unknown-linux-gnu",
       "x86-64",
       {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "avx512f",
        "avx512bw", "avx512dq", "avx512vl"}},
      {"aarch64-unknown-linux-gnu", "generic", {"neon"}},
  }};
  return all;
}

const llvm::Target& back_end(const llvm::Triple& triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
  });
  std::string problem;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (found == nullptr) fail("LLVM cannot generate code for {}: {}", triple.str(), problem);
  return *found;
}

std::unique_ptr<llvm::MCSubtargetInfo> describe_cpu(const Architecture& architecture,
                                                    const std::string& cpu) {
  const llvm::Triple triple(architecture.triple);
  return std::unique_ptr<llvm::MCSubtargetInfo>(back_end(triple).createMCSubtargetInfo(triple, cpu, ""));
}

Target make_target(const std::string& name, const Architecture& architecture, const std::string& cpu,
                   const std::function<bool(const std::string&)>& has_feature) {
  Target target{.name = name, .triple = architecture.triple, .cpu = cpu};
  std::ranges::copy_if(architecture.features, std::back_inserter(target.features), has_feature);
  const auto has = [&](const char* feature) { return contains(target.features, feature); };
  if (has("avx")) target.vector_bytes = 32;
  if (has("avx512vl")) {
    target.vector_bytes = 64;
    target.l2_bytes = 1 << 20;
  }
  if (has("avx512vl") || has("neon")) target.vector_registers = 32;
  if (has("neon")) target.multiply_adds_in_flight = 16;
  return target;
}

}  // namespace

Target host_target() {
  const llvm::Triple host(llvm::sys::getProcessTriple());
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  for (const Architecture& architecture : architectures()) {
    if (llvm::Triple(architecture.triple).getArch() != host.getArch()) continue;
    Target target = make_target("cpu", architecture, llvm::sys::getHostCPUName().str(),
                                [&](const std::string& feature) { return features.lookup(feature); });
    if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
    if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
    return target;
  }
  fail("target \"cpu\" needs an x86-64 or AArch64 machine, and this is {}", host.getArchName().str());
}

Target cpu_target(const std::string& name, const std::string& cpu) {
  for (const Architecture& architecture : architectures()) {
    if (!describe_cpu(architecture, architecture.baseline_cpu)->isCPUStringValid(cpu)) continue;
    const auto description = describe_cpu(architecture, cpu);
    if (llvm::Triple(architecture.triple).isX86() && !description->checkFeatures("+64bit"))
      fail(R"(target "{}" is a 32-bit processor, and Heddle generates only 64-bit code)", name);
    return make_target(name, architecture, cpu,
                       [&](const std::string& feature) { return description->checkFeatures("+" + feature); });
  }
  fail(
      R"(unknown processor "{}" in target "{}"; use one of LLVM's names, such as x86-64-v3, znver4 or neoverse-n1)",
      cpu, name);
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  const llvm::Triple triple(target.triple);
  const std::string cpu =
      target.is_gpu()
          ? target.cpu
          : std::ranges::find(architectures(), target.triple, &Architecture::triple)->baseline_cpu;
  const std::string features =
      join(target.features, [](const std::string& feature) { return "+" + feature; }, ",");
  return std::unique_ptr<llvm::TargetMachine>(back_end(triple).createTargetMachine(
      triple, cpu, features, {}, llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Default));
}

}  // namespace heddle::codegen
