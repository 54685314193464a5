#include "driver/kernel.h"

#include "driver/machine_code.h"
#include "driver/sizes.h"
#include "runtime/signature.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/math.h"
#include "tir/printer.h"

namespace heddle::driver {

runtime::Program program_for(const tir::Func& func, const Target& target) {
  Dumper nowhere({});
  MachineCode machine_code = generate_code({func}, target, nowhere);
  runtime::Program program{.code = std::move(machine_code.code),
                           .sources = {{"tir", to_text(func)},
                                       {"source", std::move(machine_code.source)},
                                       {"asm", std::move(machine_code.assembly)}}};
  Sizes sizes(program.dims);
  for (const tir::Var& dim : func.dims) sizes.declare(dim);
  std::map<std::string, runtime::Location> buffers;
  const auto add_ports = [&](const std::vector<tir::Buffer>& parameters, std::vector<runtime::Port>& ports,
                             runtime::Space space) {
    for (const tir::Buffer& buffer : parameters) {
      buffers[buffer.name()] = {space, std::ssize(ports)};
      ports.push_back({buffer.name(), buffer.dtype(), sizes(buffer.shape())});
    }
  };
  add_ports(func.inputs, program.inputs, runtime::Space::input);
  add_ports(func.outputs, program.outputs, runtime::Space::output);
  for (const auto& [name, bytes] : machine_code.sequences[0].workspace_bytes) {
    buffers[name] = {runtime::Space::arena, program.arena_bytes};
    program.arena_bytes += round_up(bytes, buffer_alignment);
  }
  for (const CallSequence::Call& call : machine_code.sequences[0].calls) {
    const auto args = map_to_vector(call.buffers, [&](const std::string& name) { return buffers.at(name); });
    program.steps.emplace_back(runtime::Launch{
        .kernel = call.symbol,
        .args = args,
        .blocks = sizes(call.blocks),
        .threads = call.threads,
        .dims = map_to_vector(call.dims, [&](const tir::Var& dim) { return sizes.index_of(dim); }),
        .shared_bytes = call.shared_bytes});
  }
  return program;
}

Kernel::Kernel(const tir::Func& scheduled, const Target& target)
    : executable_(program_for(scheduled, target)) {}

std::vector<Array> Kernel::run(runtime::Executor& executor, const std::vector<Array>& inputs,
                               std::vector<KernelTime>* times) const {
  const runtime::Program& program = executable_.program();
  if (!std::ranges::equal(inputs, program.inputs, {}, &Array::dtype, &runtime::Port::dtype)) {
    fail("the kernel takes {}", join(describe_ports(program.inputs, program.dims),
                                     [](const ValueInfo& input) { return describe_type(input); }));
  }
  Arrays named_inputs;
  for (size_t i = 0; i < inputs.size(); ++i) named_inputs[program.inputs[i].name] = inputs[i];
  Arrays outputs;
  executor.prepare(executable_, named_inputs, outputs);
  executor.run(times);
  return map_to_vector(program.outputs, [&](const runtime::Port& port) { return outputs.at(port.name); });
}

}  // namespace heddle::driver
