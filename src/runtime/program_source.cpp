#include "runtime/program_source.h"

#include "runtime/signature.h"
#include "support/containers.h"

namespace heddle::runtime {
namespace {

class OneProgram final : public ProgramSource {
 public:
  explicit OneProgram(Program program) : executable_(std::move(program)) {}
  explicit OneProgram(ModuleFile file) : executable_(std::move(file)) {}

  const std::string& target() const override { return executable_.program().code.target; }
  Code machine() const override {
    return {.target = target(), .triple = program_.code.triple, .features = program_.code.features};
  }
  const std::vector<ValueInfo>& inputs() const override { return inputs_; }
  const std::vector<ValueInfo>& outputs() const override { return outputs_; }
  const std::vector<ValueInfo>& state() const override { return state_; }
  const Partition& partition() const override { return partition_; }
  bool specializes() const override { return false; }
  const Executable& executable_for(const Arrays& /*inputs*/) const override { return executable_; }
  const Executable& executable_to_describe() const override { return executable_; }
  const Executable& executable_to_save() const override { return executable_; }

 private:
  Executable executable_;
  const Program& program_ = executable_.program();
  std::vector<ValueInfo> inputs_ = describe_ports(program_.inputs, program_.dims);
  std::vector<ValueInfo> outputs_ = describe_ports(program_.outputs, program_.dims);
  std::vector<ValueInfo> state_ =
      describe_ports(map_to_vector(program_.states, &State::input), program_.dims);
  Partition partition_ = program_.partition.value_or(Partition());
};

}  // namespace

Module make_module(Program program) { return Module(std::make_shared<OneProgram>(std::move(program))); }

}  // namespace heddle::runtime

heddle::Module heddle::load(const std::filesystem::path& path) {
  std::vector<Module> variants;
  for (runtime::ModuleFile& variant : runtime::ModuleFile::open_variants(path))
    variants.emplace_back(std::make_shared<runtime::OneProgram>(std::move(variant)));
  return Module(variants);
}
