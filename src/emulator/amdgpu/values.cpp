// Constants, arithmetic, casts and calls.
#include <algorithm>
#include <cstring>

#include "emulator/addresses.h"
#include "emulator/amdgpu/decoder.h"
#include "emulator/amdgpu/intrinsics.h"

namespace heddle::emulator::amdgpu {
namespace {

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

}  // namespace

size_t scalar_count(const llvm::Type* type) {
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) return vector->getNumElements();
  if (type->isPointerTy() && type->getPointerAddressSpace() == buffer_space) return 2;
  if (type->isArrayTy()) return type->getArrayNumElements() * scalar_count(type->getArrayElementType());
  if (!type->isStructTy()) return type->isVoidTy() ? 0 : 1;
  size_t count = 0;
  for (const llvm::Type* member : type->subtypes()) count += scalar_count(member);
  return count;
}

/// Calls `function` on each element of the operands. A scalar operand serves every element.
template <class Uses, class Function>
Registers KernelDecoder::each_element(const Uses& uses, Function function) {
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

Type KernelDecoder::scalar_type(const llvm::Type* type, bool is_signed) const {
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

Registers KernelDecoder::new_registers(const llvm::Type* type) {
  Registers registers(scalar_count(type));
  for (Register& fresh : registers) fresh = builder_.new_register();
  return registers;
}

/// Constant expressions and constant offsets are computed where they are used, which is mostly for free.
bool KernelDecoder::is_deferred(const llvm::Value* value) {
  const auto* element = llvm::dyn_cast<llvm::GEPOperator>(value);
  return llvm::isa<llvm::ConstantExpr>(value) || (element != nullptr && element->hasAllConstantIndices());
}

Registers KernelDecoder::read(const llvm::Value* value) {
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

uint64_t KernelDecoder::address_of(const llvm::GlobalVariable& variable) {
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

Registers KernelDecoder::elementwise(const llvm::User& user, std::string_view name, bool is_signed) {
  const Type type = scalar_type(user.getOperand(0)->getType(), is_signed);
  return each_element(user.operands(), [&](const Registers& operands) {
    return type.is_float() ? builder_.compute(name, type, operands)
                           : compute_integer(builder_, name, type, operands);
  });
}

Registers KernelDecoder::evaluate(const llvm::Operator& user) {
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

Registers KernelDecoder::cast(const llvm::Operator& user) {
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
Registers KernelDecoder::rearrange(const llvm::Operator& user) {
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

Registers KernelDecoder::call(const llvm::CallInst& call) {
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
  if (name.starts_with("amdgcn.mfma.")) return multiply(call, name);
  if (name == "amdgcn.make.buffer.rsrc") return make_buffer(call);
  if (name == "amdgcn.raw.ptr.buffer.load" || name == "amdgcn.raw.ptr.buffer.store")
    return access_buffer(call);
  const Type type = call.arg_empty() ? u64 : scalar_type(call.getArgOperand(0)->getType());
  Registers results = each_element(call.args(), [&](const Registers& arguments) {
    return decode_intrinsic({name, arguments, type, scalar_type(call.getType())}, builder_);
  });
  if (call.getType()->isStructTy() && results.size() > 2) builder_.reject();
  return results;
}

Registers KernelDecoder::multiply(const llvm::CallInst& call, std::string_view name) {
  // These would broadcast some lanes' operands to others.
  for (const llvm::Value* control : llvm::drop_begin(call.args(), 3)) {
    if (read(control) != Registers{special::zero}) builder_.reject();
  }
  const auto matrix = [&](unsigned i) { return read(call.getArgOperand(i)); };
  const auto bits = static_cast<int>(8 * code_.size_of(call.getArgOperand(0)->getType()));
  return decode_mfma(name, {matrix(0), matrix(1), matrix(2)}, bits, builder_);
}

}  // namespace heddle::emulator::amdgpu
