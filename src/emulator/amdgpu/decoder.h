#pragma once

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ModuleSlotTracker.h>
#include <llvm/IR/Operator.h>

#include <map>
#include <optional>

#include "emulator/builder.h"
#include "emulator/code.h"

/// LLVM IR for AMDGPU. A value is one register for each scalar in it, every pointer is generic, and calls are
/// inlined.
namespace heddle::emulator::amdgpu {

using Registers = Builder::Operands;
using Llvm = llvm::Instruction;
using types::u64;

inline constexpr unsigned shared_space = 3;
inline constexpr unsigned private_space = 5;
inline constexpr unsigned buffer_space =
    8;  ///< Such a pointer is two scalars: an address, and the bytes that follow it.

size_t scalar_count(const llvm::Type* type);

/// The parsed module, and its variables in global and constant memory.
class AmdgpuCode final : public Code {
 public:
  AmdgpuCode(const std::string& text, Memory& memory);

  Kernel decode(const std::string& name) override;

  const llvm::DataLayout& layout() const { return module_->getDataLayout(); }
  int64_t size_of(llvm::Type* type) const { return static_cast<int64_t>(layout().getTypeAllocSize(type)); }

  std::string text_of(const Llvm& instruction);
  uint64_t address_of(const llvm::GlobalVariable& variable);

 private:
  Memory& memory_;
  llvm::LLVMContext context_;
  std::unique_ptr<llvm::Module> module_;
  std::optional<llvm::ModuleSlotTracker> slots_;
  std::map<const llvm::GlobalVariable*, uint64_t> addresses_;
};

class KernelDecoder {
 public:
  KernelDecoder(AmdgpuCode& code, const std::string& name, int lanes) : code_(code), builder_(name, lanes) {}

  Kernel decode(const llvm::Function& kernel) &&;

 private:
  struct Frame {
    std::unordered_map<const llvm::Value*, Registers> values;
    std::unordered_map<const llvm::BasicBlock*, Builder::Label> labels;
    Builder::Label end = 0;
    Registers results;
  };

  struct Place {
    Register base = 0;
    int64_t offset = 0;
    uint64_t alignment = 1;
  };

  // Control flow, in reader.cpp.
  Registers inline_body(const llvm::Function& function, const std::vector<Registers>& arguments);
  void move_together(const Registers& targets, Registers sources);
  void take_edge(const llvm::BasicBlock* from, const llvm::BasicBlock* to);
  void take_edge_if(Register condition, const llvm::BasicBlock* from, const llvm::BasicBlock* to);
  void terminate(const Llvm& instruction);

  // Values, in values.cpp.
  Type scalar_type(const llvm::Type* type, bool is_signed = false) const;
  Registers new_registers(const llvm::Type* type);
  static bool is_deferred(const llvm::Value* value);
  Registers read(const llvm::Value* value);
  uint64_t address_of(const llvm::GlobalVariable& variable);
  Registers elementwise(const llvm::User& user, std::string_view name, bool is_signed);
  Registers evaluate(const llvm::Operator& user);
  Registers cast(const llvm::Operator& user);
  Registers rearrange(const llvm::Operator& user);
  Registers call(const llvm::CallInst& call);
  Registers multiply(const llvm::CallInst& call, std::string_view name);
  template <class Uses, class Function>
  Registers each_element(const Uses& uses, Function function);

  // Memory, in memory_instructions.cpp.
  Register element_address(const llvm::GEPOperator& element);
  Place place_of(const llvm::Value* pointer, llvm::Align alignment);
  static int word_bytes(const Place& place, uint64_t bytes, uint64_t preferred);
  void move_words(Opcode opcode, const Place& place, const Registers& words, int size, bool is_atomic);
  int stored_bits(llvm::Type* type) const;
  Registers load(const Place& place, llvm::Type* type, bool is_atomic);
  void store(const Place& place, const llvm::Value* value, bool is_atomic);
  Registers make_buffer(const llvm::CallInst& call);
  Registers access_buffer(const llvm::CallInst& call);
  Registers access_memory(const Llvm& instruction);
  Registers fence(const llvm::FenceInst& instruction);
  Registers atomic(const Llvm& instruction);
  Registers copy_or_fill(const llvm::MemIntrinsic& call);

  AmdgpuCode& code_;
  Builder builder_;
  Frame frame_;
  std::vector<const llvm::Function*> callers_;
  std::map<const llvm::GlobalVariable*, uint64_t> shared_addresses_;
};

}  // namespace heddle::emulator::amdgpu
