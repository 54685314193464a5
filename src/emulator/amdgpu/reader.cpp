// LLVM IR for AMDGPU. A value is one register for each scalar in it, every pointer is generic, and calls are
// inlined. This is the emulator's only file with LLVM's headers, which are slow to compile.
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ModuleSlotTracker.h>
#include <llvm/IR/Operator.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>

#include <map>
#include <numeric>

#include "emulator/addresses.h"
#include "emulator/amdgpu/intrinsics.h"
#include "emulator/code.h"
#include "support/error.h"

namespace heddle::emulator {
namespace amdgpu {
namespace {

using Registers = Builder::Operands;
using Llvm = llvm::Instruction;
using types::u64;

constexpr unsigned shared_space = 3;
constexpr unsigned private_space = 5;

size_t scalar_count(const llvm::Type* type) {
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) return vector->getNumElements();
  if (type->isArrayTy()) return type->getArrayNumElements() * scalar_count(type->getArrayElementType());
  if (!type->isStructTy()) return type->isVoidTy() ? 0 : 1;
  size_t count = 0;
  for (const llvm::Type* member : type->subtypes()) count += scalar_count(member);
  return count;
}

/// Where a member's scalars start among those of its aggregate.
size_t first_scalar(const llvm::Type* type, llvm::ArrayRef<unsigned> path) {
  size_t position = 0;
  for (const unsigned index : path) {
    const auto member = [&](unsigned i) { return type->getContainedType(type->isStructTy() ? i : 0); };
    for (unsigned i = 0; i < index; ++i) position += scalar_count(member(i));
    type = member(index);
  }
  return position;
}

std::string_view name_of(llvm::CmpInst::Predicate predicate) {
  static constexpr std::array floats{"false", "eq",  "gt",  "ge",  "lt",  "le",  "ne",  "num",
                                     "nan",   "equ", "gtu", "geu", "ltu", "leu", "neu", "true"};
  static constexpr std::array integers{"eq", "ne", "gt", "ge", "lt", "le", "gt", "ge", "lt", "le"};
  return llvm::CmpInst::isFPPredicate(predicate) ? floats[predicate]
                                                 : integers[predicate - llvm::CmpInst::ICMP_EQ];
}

const std::map<unsigned, std::string_view> arithmetic_names{
    {Llvm::Add, "add"},  {Llvm::Sub, "sub"},  {Llvm::Mul, "mul.lo"}, {Llvm::UDiv, "div"}, {Llvm::SDiv, "div"},
    {Llvm::URem, "rem"}, {Llvm::SRem, "rem"}, {Llvm::Shl, "shl"},    {Llvm::LShr, "shr"}, {Llvm::AShr, "shr"},
    {Llvm::And, "and"},  {Llvm::Or, "or"},    {Llvm::Xor, "xor"},    {Llvm::FAdd, "add"}, {Llvm::FSub, "sub"},
    {Llvm::FMul, "mul"}, {Llvm::FDiv, "div"}, {Llvm::FRem, "rem"},   {Llvm::FNeg, "neg"}};

const std::map<std::string_view, std::string_view> atomic_names{
    {"xchg", "exch"},     {"add", "add"},      {"sub", "sub"},  {"and", "and"},  {"nand", "nand"},
    {"or", "or"},         {"xor", "xor"},      {"max", "max"},  {"min", "min"},  {"umax", "max"},
    {"umin", "min"},      {"fadd", "add"},     {"fsub", "sub"}, {"fmax", "max"}, {"fmin", "min"},
    {"uinc_wrap", "inc"}, {"udec_wrap", "dec"}};

/// The parsed module, and its variables in global and constant memory.
class AmdgpuCode final : public Code {
 public:
  AmdgpuCode(const std::string& text, Memory& memory) : memory_(memory) {
    llvm::SMDiagnostic diagnostic;
    module_ = llvm::parseAssemblyString(text, diagnostic, context_);
    if (!module_) fail("line {} of the LLVM IR: {}", diagnostic.getLineNo(), diagnostic.getMessage().str());
    std::string faults;
    llvm::raw_string_ostream stream(faults);
    if (llvm::verifyModule(*module_, &stream)) fail("the LLVM IR is not valid: {}", faults);
    slots_.emplace(module_.get());
  }

  Kernel decode(const std::string& name) override;

  const llvm::DataLayout& layout() const { return module_->getDataLayout(); }
  int64_t size_of(llvm::Type* type) const { return static_cast<int64_t>(layout().getTypeAllocSize(type)); }

  std::string text_of(const Llvm& instruction) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    instruction.print(stream, *slots_);
    return text.substr(text.find_first_not_of(' '));
  }

  uint64_t address_of(const llvm::GlobalVariable& variable) {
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

  Kernel decode(const llvm::Function& kernel) && {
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

  Type scalar_type(const llvm::Type* type, bool is_signed = false) const {
    type = type->getScalarType();
    if (type->isPointerTy()) return u64;
    if (type->isBFloatTy()) return types::bf16;
    const auto bits = static_cast<int>(type->getScalarSizeInBits());
    if (bits > 64) builder_.reject();
    return {type->isFloatingPointTy() ? Type::ieee_float
            : is_signed               ? Type::signed_int
                                      : Type::unsigned_int,
            bits};
  }

  Registers new_registers(const llvm::Type* type) {
    Registers registers(scalar_count(type));
    for (Register& fresh : registers) fresh = builder_.new_register();
    return registers;
  }

  /// Constant expressions and constant offsets are computed where they are used, which is mostly for free.
  static bool is_deferred(const llvm::Value* value) {
    const auto* element = llvm::dyn_cast<llvm::GEPOperator>(value);
    return llvm::isa<llvm::ConstantExpr>(value) || (element != nullptr && element->hasAllConstantIndices());
  }

  Registers read(const llvm::Value* value) {
    if (is_deferred(value)) return evaluate(*llvm::cast<llvm::Operator>(value));
    const auto* constant = llvm::dyn_cast<llvm::Constant>(value);
    if (constant == nullptr) return frame_.values[value];
    if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(value))
      return {builder_.constant(address_of(*variable))};
    if (constant->isNullValue() || llvm::isa<llvm::UndefValue>(value))
      return Registers(scalar_count(value->getType()), special::zero);
    if (value->getType()->isVectorTy() || value->getType()->isAggregateType()) {
      Registers registers;
      for (unsigned i = 0; registers.size() < scalar_count(value->getType()); ++i) {
        llvm::append_range(registers, read(constant->getAggregateElement(i)));
      }
      return registers;
    }
    if (const auto* real = llvm::dyn_cast<llvm::ConstantFP>(value)) {
      return {builder_.constant(real->getValueAPF().bitcastToAPInt().getLimitedValue())};
    }
    if (!llvm::isa<llvm::ConstantInt>(value)) builder_.reject();
    return {builder_.constant(llvm::cast<llvm::ConstantInt>(value)->getLimitedValue())};
  }

  uint64_t address_of(const llvm::GlobalVariable& variable) {
    if (variable.getAddressSpace() != shared_space) return code_.address_of(variable);
    const auto [entry, is_new] = shared_addresses_.try_emplace(&variable, Builder::dynamic_shared_address());
    if (is_new && variable.hasInitializer()) {
      const llvm::Align alignment =
          code_.layout().getValueOrABITypeAlignment(variable.getAlign(), variable.getValueType());
      entry->second = builder_.add_shared(variable.getName().str(), code_.size_of(variable.getValueType()),
                                          static_cast<int64_t>(alignment.value()));
    }
    return addresses::of_region(addresses::shared_region) + entry->second;
  }

  // Control flow.

  Registers inline_body(const llvm::Function& function, const std::vector<Registers>& arguments) {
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

  void move_together(const Registers& targets, Registers sources) {
    for (Register& source : sources) {
      if (llvm::is_contained(targets, source)) source = builder_.compute("mov", u64, {source});
    }
    const Operation move = integer_operation("mov", u64);
    for (size_t i = 0; i < targets.size(); ++i)
      builder_.emit({.result = targets[i], .sources = {sources[i]}, .operation = move});
  }

  void take_edge(const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
    Registers targets;
    Registers sources;
    for (const llvm::PHINode& phi : to->phis()) {
      llvm::append_range(targets, frame_.values[&phi]);
      llvm::append_range(sources, read(phi.getIncomingValueForBlock(from)));
    }
    move_together(targets, std::move(sources));
    builder_.jump(frame_.labels[to]);
  }

  void take_edge_if(Register condition, const llvm::BasicBlock* from, const llvm::BasicBlock* to) {
    const Builder::Label taken = builder_.new_label();
    const Builder::Label otherwise = builder_.new_label();
    builder_.branch(condition, taken, otherwise);
    builder_.place(taken);
    take_edge(from, to);
    builder_.place(otherwise);
  }

  void terminate(const Llvm& instruction) {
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

  // Values.

  /// Calls `function` on each element of the operands. A scalar operand serves every element.
  template <class Uses, class Function>
  Registers each_element(const Uses& uses, Function function) {
    std::vector<Registers> operands;
    size_t count = 1;
    for (const llvm::Value* use : uses) count = std::max(count, operands.emplace_back(read(use)).size());
    Registers results;
    for (size_t i = 0; i < count; ++i) {
      Registers element;
      for (const Registers& operand : operands)
        element.push_back(operand.empty() ? special::zero : operand[i % operand.size()]);
      llvm::append_range(results, Registers{function(element)});
    }
    return results;
  }

  Registers elementwise(const llvm::User& user, std::string_view name, bool is_signed) {
    const Type type = scalar_type(user.getOperand(0)->getType(), is_signed);
    return each_element(user.operands(), [&](const Registers& operands) {
      return type.is_float() ? builder_.compute(name, type, operands)
                             : compute_integer(builder_, name, type, operands);
    });
  }

  Registers evaluate(const llvm::Operator& user) {
    const unsigned opcode = user.getOpcode();
    if (const auto found = arithmetic_names.find(opcode); found != arithmetic_names.end()) {
      return elementwise(user, found->second,
                         opcode == Llvm::SDiv || opcode == Llvm::SRem || opcode == Llvm::AShr);
    }
    if (Llvm::isCast(opcode)) return cast(user);
    switch (opcode) {
      case Llvm::ICmp:
      case Llvm::FCmp: {
        const auto& comparison = llvm::cast<llvm::CmpInst>(user);
        return elementwise(user, name_of(comparison.getPredicate()), comparison.isSigned());
      }
      case Llvm::Select:
        return each_element(user.operands(), [&](const Registers& operands) {
          return builder_.compute("selp", u64, {operands[1], operands[2], operands[0]});
        });
      case Llvm::Freeze: return read(user.getOperand(0));
      case Llvm::GetElementPtr: return {element_address(llvm::cast<llvm::GEPOperator>(user))};
      case Llvm::Call: return call(llvm::cast<llvm::CallInst>(user));
      case Llvm::Alloca:
      case Llvm::Load:
      case Llvm::Store:
      case Llvm::AtomicRMW:
      case Llvm::AtomicCmpXchg: return access_memory(llvm::cast<Llvm>(user));
      case Llvm::Fence: return fence(llvm::cast<llvm::FenceInst>(user));
      default: return rearrange(user);
    }
  }

  Registers cast(const llvm::Operator& user) {
    const unsigned opcode = user.getOpcode();
    const llvm::Value* source = user.getOperand(0);
    if (opcode == Llvm::AddrSpaceCast) return read(source);
    const Type from = scalar_type(source->getType(), opcode == Llvm::SExt || opcode == Llvm::SIToFP);
    const Type to = scalar_type(user.getType(), opcode == Llvm::SExt || opcode == Llvm::FPToSI);
    if (opcode == Llvm::BitCast) return builder_.repack(read(source), from.bits, to.bits);
    if (opcode == Llvm::Trunc || opcode == Llvm::PtrToInt) return read(source);
    return each_element(user.operands(), [&](const Registers& operands) {
      const Register value = opcode == Llvm::ZExt || opcode == Llvm::SExt
                                 ? builder_.widen(operands[0], from)
                                 : builder_.convert(operands[0], from, to);
      const unsigned space = opcode == Llvm::IntToPtr ? user.getType()->getPointerAddressSpace() : 0;
      if (space != shared_space && space != private_space) return value;
      const uint64_t region = space == shared_space ? addresses::shared_region : addresses::local_region;
      return builder_.compute(
          "add", u64, {builder_.widen(value, types::u32), builder_.constant(addresses::of_region(region))});
    });
  }

  /// Takes vectors and aggregates apart, and puts them together.
  Registers rearrange(const llvm::Operator& user) {
    if (user.getNumOperands() == 0) builder_.reject();
    Registers whole = read(user.getOperand(0));
    const llvm::Type* whole_type = user.getOperand(0)->getType();
    if (const auto* extract = llvm::dyn_cast<llvm::ExtractValueInst>(&user)) {
      const Register* first = whole.data() + first_scalar(whole_type, extract->getIndices());
      return {first, first + scalar_count(user.getType())};
    }
    if (const auto* insert = llvm::dyn_cast<llvm::InsertValueInst>(&user)) {
      std::ranges::copy(read(user.getOperand(1)),
                        whole.data() + first_scalar(whole_type, insert->getIndices()));
      return whole;
    }
    if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(&user)) {
      llvm::append_range(whole, read(user.getOperand(1)));
      Registers picked;
      for (const int index : shuffle->getShuffleMask())
        picked.push_back(index < 0 ? special::zero : whole[index]);
      return picked;
    }
    const bool extracts = user.getOpcode() == Llvm::ExtractElement;
    if (!extracts && user.getOpcode() != Llvm::InsertElement) builder_.reject();
    const llvm::Value* index = user.getOperand(extracts ? 1 : 2);
    const auto pick = [&](size_t position, Register chosen, Register otherwise) {
      if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(index))
        return known->equalsInt(position) ? chosen : otherwise;
      const Register wide_index = builder_.widen(read(index)[0], scalar_type(index->getType()));
      return builder_.compute(
          "selp", u64,
          {chosen, otherwise, builder_.compute("eq", u64, {wide_index, builder_.constant(position)})});
    };
    Register element = extracts ? special::zero : read(user.getOperand(1))[0];
    for (size_t i = 0; i < whole.size(); ++i) {
      if (extracts) element = pick(i, whole[i], element);
      if (!extracts) whole[i] = pick(i, element, whole[i]);
    }
    return extracts ? Registers{element} : whole;
  }

  Registers call(const llvm::CallInst& call) {
    const llvm::Function* callee = call.getCalledFunction();
    if (callee == nullptr) builder_.reject();
    if (!callee->isDeclaration()) {
      std::vector<Registers> arguments;
      for (const llvm::Value* argument : call.args()) arguments.push_back(read(argument));
      return inline_body(*callee, arguments);
    }
    if (const auto* transfer = llvm::dyn_cast<llvm::MemIntrinsic>(&call)) return copy_or_fill(*transfer);
    if (callee->getIntrinsicID() == llvm::Intrinsic::not_intrinsic) builder_.reject();
    const llvm::StringRef name =
        llvm::Intrinsic::getBaseName(callee->getIntrinsicID()).substr(std::strlen("llvm."));
    const Type type = call.arg_empty() ? u64 : scalar_type(call.getArgOperand(0)->getType());
    Registers results = each_element(call.args(), [&](const Registers& arguments) {
      return decode_intrinsic({name, arguments, type, scalar_type(call.getType())}, builder_);
    });
    if (call.getType()->isStructTy() && results.size() > 2) builder_.reject();
    return results;
  }

  // Memory.

  Register element_address(const llvm::GEPOperator& element) {
    if (element.getType()->isVectorTy()) builder_.reject();
    const auto bits = static_cast<int>(code_.layout().getIndexSizeInBits(element.getPointerAddressSpace()));
    llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> scales;
    llvm::APInt offset(bits, 0);
    if (!element.collectOffset(code_.layout(), bits, scales, offset)) builder_.reject();
    Register address = read(element.getPointerOperand())[0];
    for (const auto& [index, scale] : scales) {
      const Type type{Type::signed_int, std::min(scalar_type(index->getType()).bits, bits)};
      const Register step = builder_.constant(scale.getSExtValue());
      address = type.bits == 32 && scale.isSignedIntN(32)
                    ? builder_.compute("mad.wide", type, {read(index)[0], step, address})
                    : builder_.compute("mad.lo", u64, {builder_.widen(read(index)[0], type), step, address});
    }
    return offset.isZero()
               ? address
               : builder_.compute("add", u64, {address, builder_.constant(offset.getSExtValue())});
  }

  Place place_of(const llvm::Value* pointer, llvm::Align alignment) {
    int64_t total = 0;
    while (const auto* element = llvm::dyn_cast<llvm::GEPOperator>(pointer)) {
      llvm::APInt offset(code_.layout().getIndexSizeInBits(element->getPointerAddressSpace()), 0);
      if (!element->accumulateConstantOffset(code_.layout(), offset)) break;
      total += offset.getSExtValue();
      pointer = element->getPointerOperand();
    }
    return {read(pointer)[0], total, alignment.value()};
  }

  /// The size of the words in which `bytes` move.
  static int word_bytes(const Place& place, uint64_t bytes, uint64_t preferred) {
    return static_cast<int>(std::gcd(std::min(place.alignment, preferred), bytes));
  }

  /// Moves the words in the widest accesses that the alignment allows.
  void move_words(Opcode opcode, const Place& place, const Registers& words, int size, bool is_atomic) {
    for (size_t done = 0; done < words.size();) {
      const size_t count = std::bit_floor(
          std::min<size_t>({words.size() - done, std::min<size_t>(place.alignment, 16) / size, 4}));
      Instruction access{.opcode = opcode,
                         .sources = {place.base},
                         .value_bytes = static_cast<uint8_t>(size),
                         .value_count = static_cast<uint8_t>(count),
                         .is_atomic = is_atomic,
                         .offset = place.offset + static_cast<int64_t>(done) * size};
      std::copy_n(words.data() + done, count, access.values.begin());
      builder_.emit(access);
      done += count;
    }
  }

  /// The width of the type's scalars in memory.
  int stored_bits(llvm::Type* type) const {
    const int bits = scalar_type(type).bits;
    const bool is_short_pointer =
        type->isPtrOrPtrVectorTy() && code_.layout().getPointerTypeSizeInBits(type) != 64;
    if (type->isAggregateType() || is_short_pointer || (type->isVectorTy() && bits % 8 != 0))
      builder_.reject();
    return (bits + 7) / 8 * 8;
  }

  Registers load(const Place& place, llvm::Type* type, bool is_atomic) {
    const int bits = stored_bits(type);
    const uint64_t bytes = scalar_count(type) * bits / 8;
    const int size = word_bytes(place, bytes, bits == 64 ? 8 : 4);
    Registers words(bytes / size);
    for (Register& word : words) word = builder_.new_register();
    move_words(Opcode::load, place, words, size, is_atomic);
    return builder_.repack(words, size * 8, bits);
  }

  Registers access_memory(const Llvm& instruction) {
    if (const auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
      const std::optional<llvm::TypeSize> bytes = variable->getAllocationSize(code_.layout());
      if (!bytes) builder_.reject();
      return {builder_.constant(builder_.add_local(
          variable->hasName() ? variable->getName().str() : "a private array", static_cast<int64_t>(*bytes),
          static_cast<int64_t>(variable->getAlign().value())))};
    }
    if (const auto* reader = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      return load(place_of(reader->getPointerOperand(), reader->getAlign()), reader->getType(),
                  reader->isAtomic());
    }
    if (const auto* writer = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
      const Place place = place_of(writer->getPointerOperand(), writer->getAlign());
      const llvm::Value* value = writer->getValueOperand();
      Registers scalars = read(value);
      if (value->getType()->isIntegerTy(1)) scalars[0] = builder_.widen(scalars[0], types::predicate);
      const int bits = stored_bits(value->getType());
      const int size = word_bytes(place, scalars.size() * bits / 8, bits == 64 ? 8 : 4);
      move_words(Opcode::store, place, builder_.repack(scalars, bits, size * 8), size, writer->isAtomic());
      return {};
    }
    return atomic(instruction);
  }

  Registers fence(const llvm::FenceInst& instruction) {
    const auto scope = instruction.getContext().getSyncScopeName(instruction.getSyncScopeID());
    if (scope == "agent" || scope == "") builder_.emit({.opcode = Opcode::fence});
    return {};
  }

  Registers atomic(const Llvm& instruction) {
    const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction);
    const std::string_view llvm_name =
        update != nullptr ? llvm::AtomicRMWInst::getOperationName(update->getOperation()) : "";
    const auto found = atomic_names.find(llvm_name);
    const std::string_view name = update == nullptr             ? "cas"
                                  : found == atomic_names.end() ? ""
                                                                : found->second;
    const Registers operand = read(instruction.getOperand(1));
    const Type type =
        scalar_type(instruction.getOperand(1)->getType(), llvm_name == "min" || llvm_name == "max");
    const Operation operation =
        type.is_float() && name != "exch" ? float_operation(name, type) : integer_operation(name, type);
    if (operation == nullptr || operand.size() != 1) builder_.reject();
    const Register old = builder_.new_register();
    builder_.emit({.opcode = Opcode::atomic,
                   .result = old,
                   .sources = {read(instruction.getOperand(0))[0], operand[0],
                               update == nullptr ? read(instruction.getOperand(2))[0] : special::zero},
                   .operation = operation,
                   .value_bytes = static_cast<uint8_t>(type.bits / 8),
                   .is_atomic = true,
                   .values = {builder_.new_register()}});
    return update != nullptr ? Registers{old}
                             : Registers{old, builder_.compute("eq", type, {old, operand[0]})};
  }

  Registers copy_or_fill(const llvm::MemIntrinsic& call) {
    const auto* length = llvm::dyn_cast<llvm::ConstantInt>(call.getLength());
    if (length == nullptr || length->getZExtValue() > addresses::max_variable_bytes) builder_.reject();
    const uint64_t bytes = length->getZExtValue();
    const Place target = place_of(call.getRawDest(), call.getDestAlign().valueOrOne());
    int size = word_bytes(target, bytes, 4);
    Registers words;
    if (const auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&call)) {
      const Place source = place_of(copy->getRawSource(), copy->getSourceAlign().valueOrOne());
      size = word_bytes(source, bytes, size);
      while (words.size() < bytes / size) words.push_back(builder_.new_register());
      move_words(Opcode::load, source, words, size, false);
    } else {
      words.assign(bytes / size, builder_.repack(Registers(4, read(call.getArgOperand(1))[0]), 8, 32)[0]);
    }
    move_words(Opcode::store, target, words, size, false);
    return {};
  }

  AmdgpuCode& code_;
  Builder builder_;
  Frame frame_;
  std::vector<const llvm::Function*> callers_;
  std::map<const llvm::GlobalVariable*, uint64_t> shared_addresses_;
};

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

}  // namespace
}  // namespace amdgpu

std::unique_ptr<Code> read_amdgpu(const std::string& llvm_ir, Memory& memory) {
  return std::make_unique<amdgpu::AmdgpuCode>(llvm_ir, memory);
}

}  // namespace heddle::emulator
