// The module, and control flow.
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

#include "emulator/amdgpu/decoder.h"
#include "emulator/amdgpu/intrinsics.h"
#include "support/error.h"

namespace heddle::emulator {
namespace amdgpu {

AmdgpuCode::AmdgpuCode(const std::string& text, Memory& memory) : memory_(memory) {
  llvm::SMDiagnostic diagnostic;
  module_ = llvm::parseAssemblyString(text, diagnostic, context_);
  if (!module_) fail("line {} of the LLVM IR: {}", diagnostic.getLineNo(), diagnostic.getMessage().str());
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(*module_, &stream)) fail("the LLVM IR is not valid: {}", faults);
  slots_.emplace(module_.get());
}

std::string AmdgpuCode::text_of(const Llvm& instruction) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  instruction.print(stream, *slots_);
  return text.substr(text.find_first_not_of(' '));
}

uint64_t AmdgpuCode::address_of(const llvm::GlobalVariable& variable) {
  if (const auto found = addresses_.find(&variable); found != addresses_.end()) return found->second;
  const std::string name = variable.getName().str();
  if (!variable.hasInitializer()) fail("the LLVM IR does not define the variable {}", name);
  std::vector<std::byte> bytes(size_of(variable.getValueType()));
  for (size_t offset = 0; offset < bytes.size(); ++offset) {
    const llvm::Constant* byte =
        llvm::ConstantFoldLoadFromConst(const_cast<llvm::Constant*>(variable.getInitializer()),
                                        llvm::Type::getInt8Ty(context_), llvm::APInt(64, offset), layout());
    if (llvm::isa_and_nonnull<llvm::UndefValue>(byte)) continue;
    if (!llvm::isa_and_nonnull<llvm::ConstantInt>(byte))
      fail("the emulator cannot read the initial value of {}", name);
    bytes[offset] = static_cast<std::byte>(llvm::cast<llvm::ConstantInt>(byte)->getZExtValue());
  }
  const uint64_t address = memory_.allocate(std::ssize(bytes), name, variable.isConstant());
  memory_.write(address, bytes);
  return addresses_[&variable] = address;
}

Kernel AmdgpuCode::decode(const std::string& name) {
  const llvm::Function* kernel = module_->getFunction(name);
  if (kernel == nullptr || kernel->isDeclaration() ||
      kernel->getCallingConv() != llvm::CallingConv::AMDGPU_KERNEL) {
    fail("the LLVM IR has no kernel \"{}\"", name);
  }
  const llvm::StringRef processor = kernel->getFnAttribute("target-cpu").getValueAsString();
  if (processor.empty()) fail("kernel {} has no target-cpu, which gives the size of a wavefront", name);
  return KernelDecoder(*this, name, processor.starts_with("gfx9") ? 64 : 32).decode(*kernel);
}

Kernel KernelDecoder::decode(const llvm::Function& kernel) && {
  const llvm::StringRef sizes = kernel.getFnAttribute("amdgpu-flat-work-group-size").getValueAsString();
  if (int64_t most = 0; !sizes.split(',').second.trim().getAsInteger(10, most))
    builder_.limit_threads(std::min<int64_t>(most, 1024));
  std::vector<Registers> arguments;
  for (const llvm::Argument& argument : kernel.args()) {
    llvm::Type* type = argument.hasByRefAttr() ? argument.getParamByRefType() : argument.getType();
    const Register address =
        builder_.constant(builder_.add_parameter(argument.getName().str(), code_.size_of(type), 16));
    arguments.push_back(argument.hasByRefAttr() ? Registers{address} : load({address, 0, 16}, type, false));
  }
  inline_body(kernel, arguments);
  return std::move(builder_).finish();
}

Registers KernelDecoder::inline_body(const llvm::Function& function,
                                     const std::vector<Registers>& arguments) {
  if (llvm::is_contained(callers_, &function)) fail("the emulator cannot run recursive functions");
  callers_.push_back(&function);
  Frame outer = std::exchange(
      frame_, {.end = builder_.new_label(), .results = new_registers(function.getReturnType())});
  for (const llvm::Argument& argument : function.args())
    frame_.values[&argument] = arguments[argument.getArgNo()];
  for (const llvm::BasicBlock& block : function) {
    frame_.labels[&block] = builder_.new_label();
    for (const llvm::PHINode& phi : block.phis()) frame_.values[&phi] = new_registers(phi.getType());
  }
  for (const llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(&function)) {
    builder_.place(frame_.labels[block]);
    for (const Llvm& instruction : *block) {
      if (llvm::isa<llvm::PHINode>(instruction) || is_deferred(&instruction)) continue;
      builder_.begin_source_instruction(code_.text_of(instruction));
      if (instruction.isTerminator()) {
        terminate(instruction);
      } else {
        Registers result = evaluate(*llvm::cast<llvm::Operator>(&instruction));
        frame_.values[&instruction] = std::move(result);
      }
    }
  }
  builder_.place(frame_.end);
  callers_.pop_back();
  return std::exchange(frame_, std::move(outer)).results;
}

void KernelDecoder::move_together(const Registers& targets, Registers sources) {
  for (Register& source : sources) {
    if (llvm::is_contained(targets, source)) source = builder_.compute("mov", u64, {source});
  }
  const Operation move = integer_operation("mov", u64);
  for (size_t i = 0; i < targets.size(); ++i)
    builder_.emit({.result = targets[i], .sources = {sources[i]}, .operation = move});
}

void KernelDecoder::take_edge(const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
  Registers targets;
  Registers sources;
  for (const llvm::PHINode& phi : to->phis()) {
    llvm::append_range(targets, frame_.values[&phi]);
    llvm::append_range(sources, read(phi.getIncomingValueForBlock(from)));
  }
  move_together(targets, std::move(sources));
  builder_.jump(frame_.labels[to]);
}

void KernelDecoder::take_edge_if(Register condition, const llvm::BasicBlock* from,
                                 const llvm::BasicBlock* to) {
  const Builder::Label taken = builder_.new_label();
  const Builder::Label otherwise = builder_.new_label();
  builder_.branch(condition, taken, otherwise);
  builder_.place(taken);
  take_edge(from, to);
  builder_.place(otherwise);
}

void KernelDecoder::terminate(const Llvm& instruction) {
  const llvm::BasicBlock* block = instruction.getParent();
  if (const auto* branch = llvm::dyn_cast<llvm::BranchInst>(&instruction)) {
    if (branch->isConditional())
      take_edge_if(read(branch->getCondition())[0], block, branch->getSuccessor(0));
    return take_edge(block, branch->getSuccessor(branch->isConditional() ? 1 : 0));
  }
  if (const auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&instruction)) {
    const llvm::Value* key = choice->getCondition();
    for (const auto& option : choice->cases()) {
      const Registers operands{read(key)[0], read(option.getCaseValue())[0]};
      take_edge_if(compute_integer(builder_, "eq", scalar_type(key->getType()), operands), block,
                   option.getCaseSuccessor());
    }
    return take_edge(block, choice->getDefaultDest());
  }
  if (instruction.getOpcode() == Llvm::Unreachable) return builder_.stop(Opcode::trap);
  if (instruction.getOpcode() != Llvm::Ret) builder_.reject();
  if (instruction.getNumOperands() > 0) move_together(frame_.results, read(instruction.getOperand(0)));
  builder_.jump(frame_.end);
}

}  // namespace amdgpu

std::unique_ptr<Code> read_amdgpu(const std::string& llvm_ir, Memory& memory) {
  return std::make_unique<amdgpu::AmdgpuCode>(llvm_ir, memory);
}

}  // namespace heddle::emulator
