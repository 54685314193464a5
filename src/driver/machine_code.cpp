#include "driver/machine_code.h"

#include "codegen/cpu.h"
#include "codegen/device_code.h"
#include "codegen/gpu.h"
#include "runtime/gpu/devices.h"
#include "schedule/lower.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/progress.h"
#include "tir/extents.h"
#include "tir/printer.h"

namespace heddle::driver {
namespace {

/// No buffer can have this name.
constexpr const char* cpu_workspace = "(workspace)";

std::vector<std::string> parameter_names(const tir::Func& func) {
  return map_to_vector(concatenate(func.inputs, func.outputs), &tir::Buffer::name);
}

MachineCode generate_for_cpu(const std::vector<tir::Func>& scheduled, const Target& target, Dumper& dump) {
  std::vector<tir::Func> lowered(scheduled.size());
  for_each_index_in_parallel("lowering", lowered.size(),
                             [&](size_t i) { lowered[i] = schedule::lower(scheduled[i]); });
  dump.write("lowered.tir", [&] {
    return join(lowered, [](const tir::Func& kernel) { return tir::to_text(kernel); }, "\n");
  });

  codegen::CpuLibrary library = codegen::compile_for_cpu(lowered, target);
  MachineCode result{.code = {target.name, target.triple, target.features, std::move(library.shared_object)},
                     .source = std::move(library.ir),
                     .assembly = std::move(library.assembly)};
  for (size_t i = 0; i < lowered.size(); ++i) {
    result.sequences.push_back(
        {.calls = {{.symbol = lowered[i].name,
                    .buffers = concatenate(parameter_names(lowered[i]), {cpu_workspace}),
                    .dims = lowered[i].dims}},
         .workspace_bytes = {{cpu_workspace, library.workspace_bytes[i]}}});
  }
  return result;
}

MachineCode generate_for_gpu(const std::vector<tir::Func>& scheduled, const Target& target, Dumper& dump) {
  std::vector<schedule::Launches> lowered(scheduled.size());
  for_each_index_in_parallel("lowering", lowered.size(),
                             [&](size_t i) { lowered[i] = schedule::lower_for_gpu(scheduled[i], target); });
  MachineCode result;
  std::vector<tir::DeviceKernel> kernels;
  for (const schedule::Launches& launches : lowered) {
    CallSequence& sequence = result.sequences.emplace_back();
    for (const tir::DeviceKernel& kernel : launches.kernels) {
      sequence.calls.push_back({kernel.func.name,
                                parameter_names(kernel.func),
                                kernel.blocks,
                                kernel.threads,
                                {kernel.func.dims.begin() + 2, kernel.func.dims.end()},
                                codegen::dynamic_shared_bytes(kernel, target)});
      kernels.push_back(kernel);
    }
    for (const tir::Buffer& buffer : launches.workspace)
      sequence.workspace_bytes[buffer.name()] = most_bytes(buffer);
  }
  dump.write("lowered.tir", [&] {
    return join(kernels, [](const tir::DeviceKernel& kernel) { return tir::to_text(kernel.func); }, "\n");
  });

  report_progress("generating code");
  codegen::GpuLibrary library = codegen::compile_for_gpu(kernels, target);
  result.code = {.target = target.name,
                 .triple = target.triple,
                 .library = std::move(library.binary),
                 .architecture = target.cpu,
                 .portable = std::move(library.portable)};
  result.source = std::move(library.source);
  result.assembly = std::move(library.assembly);
  return result;
}

}  // namespace

Target resolve_target(const std::string& name) {
  const bool asks_device = name == "cuda" || name == "nvptx" || name == "rocm";
  return codegen::parse_target(asks_device ? name + ":" + runtime::device_architecture(name) : name);
}

MachineCode generate_code(const std::vector<tir::Func>& scheduled, const Target& target, Dumper& dump) {
  MachineCode result =
      target.is_gpu() ? generate_for_gpu(scheduled, target, dump) : generate_for_cpu(scheduled, target, dump);
  for (size_t i = 0; i < scheduled.size(); ++i) result.sequences[i].dims = scheduled[i].dims;
  dump.write(target.backend == Backend::cuda ? "kernels.cu" : "kernels.ll", [&] { return result.source; });
  dump.write("kernels.s", [&] { return result.assembly; });
  return result;
}

}  // namespace heddle::driver
