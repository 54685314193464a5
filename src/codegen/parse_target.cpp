#include "codegen/parse_target.h"

#include <array>

#include "codegen/llvm/machine.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/matrix_instructions.h"

namespace heddle::codegen {
namespace {

constexpr std::array nvidia_architectures{"sm_70", "sm_75",  "sm_80",  "sm_86",  "sm_87",  "sm_89",
                                          "sm_90", "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"};
constexpr std::array amd_architectures{"gfx900",  "gfx906",  "gfx908",  "gfx90a",  "gfx942",  "gfx950",
                                       "gfx1030", "gfx1031", "gfx1032", "gfx1100", "gfx1101", "gfx1102",
                                       "gfx1103", "gfx1150", "gfx1151", "gfx1200", "gfx1201"};

void check_architecture(const Target& target, std::span<const char* const> known) {
  if (target.cpu.empty())
    fail(R"(target "{}" needs an architecture after a colon, one of {})", target.name, join(known));
  if (!contains(known, target.cpu))
    fail(R"(unknown architecture "{}" in target "{}"; use one of {})", target.cpu, target.name, join(known));
}

/// Of a large card of that generation.
int nvidia_multiprocessors(const std::string& architecture) {
  if (architecture == "sm_80") return 108;
  return architecture.starts_with("sm_7") || architecture.starts_with("sm_8") ? 80 : 132;
}

Target nvidia_target(const std::string& name, Backend backend, const std::string& architecture) {
  Target target{.name = name,
                .triple = "nvptx64-nvidia-cuda",
                .cpu = architecture,
                .backend = backend,
                .warp_size = 32,
                .shared_bytes = 48 << 10,
                .multiprocessors = nvidia_multiprocessors(architecture)};
  check_architecture(target, nvidia_architectures);
  if (architecture.starts_with("sm_7")) return target;
  target.has_async_copies = true;
  // Some cards have more, but all the later ones that a module may run on have this much.
  target.max_shared_bytes = 99 << 10;
  for (const tir::MatrixInstruction& instruction : tir::matrix_instructions()) {
    if (!instruction.ptx.empty()) target.matrix_instructions.push_back(instruction.name);
  }
  target.matrix_instructions.emplace_back(tir::load_matrices);
  target.matrix_instructions.emplace_back(tir::load_transposed_matrices);
  return target;
}

Target amd_target(const std::string& name, const std::string& architecture) {
  const int wavefront = architecture.starts_with("gfx9") ? 64 : 32;
  Target target{.name = name,
                .triple = "amdgcn-amd-amdhsa",
                .cpu = architecture,
                .backend = Backend::rocm,
                .warp_size = wavefront,
                .shared_bytes = 64 << 10,
                .multiprocessors = 64};
  check_architecture(target, amd_architectures);
  const bool is_mi200 = architecture == "gfx90a";
  if (!is_mi200 && architecture != "gfx942" && architecture != "gfx950") return target;
  target.multiprocessors = is_mi200 ? 104 : 304;
  target.matrix_instructions = {"mfma_16x16x16_f16", "mfma_32x32x8_f16", "mfma_16x16x16_bf16",
                                "mfma_32x32x8_bf16", is_mi200 ? "mfma_16x16x16_i8" : "mfma_16x16x32_i8"};
  if (architecture == "gfx942") target.matrix_instructions.emplace_back("mfma_16x16x8_tf32");
  return target;
}

}  // namespace

Target parse_target(const std::string& name) {
  if (name == "cpu") return host_target();
  const size_t colon = name.find(':');
  const std::string kind = name.substr(0, colon);
  const std::string processor = colon == std::string::npos ? "" : name.substr(colon + 1);
  if (kind == "cpu") return cpu_target(name, processor);
  if (kind == "cuda") return nvidia_target(name, Backend::cuda, processor);
  if (kind == "nvptx") return nvidia_target(name, Backend::nvptx, processor);
  if (kind == "rocm") return amd_target(name, processor);
  fail(R"(unknown target "{}"; use "cpu" for this machine, "cpu:<name>" such as "cpu:x86-64-v3", or a GPU )"
       R"(such as "cuda:sm_90", "nvptx:sm_80" or "rocm:gfx942")",
       name);
}

}  // namespace heddle::codegen
