#include <algorithm>
#include <numeric>

#include "emulator/addresses.h"
#include "emulator/amdgpu/decoder.h"

namespace heddle::emulator::amdgpu {
namespace {

const std::map<std::string_view, std::string_view> atomic_names{
    {"xchg", "exch"},     {"add", "add"},      {"sub", "sub"},  {"and", "and"},  {"nand", "nand"},
    {"or", "or"},         {"xor", "xor"},      {"max", "max"},  {"min", "min"},  {"umax", "max"},
    {"umin", "min"},      {"fadd", "add"},     {"fsub", "sub"}, {"fmax", "max"}, {"fmin", "min"},
    {"uinc_wrap", "inc"}, {"udec_wrap", "dec"}};

}  // namespace

Register KernelDecoder::element_address(const llvm::GEPOperator& element) {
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
  return offset.isZero() ? address
                         : builder_.compute("add", u64, {address, builder_.constant(offset.getSExtValue())});
}

KernelDecoder::Place KernelDecoder::place_of(const llvm::Value* pointer, llvm::Align alignment) {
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
int KernelDecoder::word_bytes(const Place& place, uint64_t bytes, uint64_t preferred) {
  return static_cast<int>(std::gcd(std::min(place.alignment, preferred), bytes));
}

/// Moves the words in the widest accesses that the alignment allows.
void KernelDecoder::move_words(Opcode opcode, const Place& place, const Registers& words, int size,
                               bool is_atomic) {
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
int KernelDecoder::stored_bits(llvm::Type* type) const {
  const int bits = scalar_type(type).bits;
  const bool is_short_pointer =
      type->isPtrOrPtrVectorTy() && code_.layout().getPointerTypeSizeInBits(type) != 64;
  if (type->isAggregateType() || is_short_pointer || (type->isVectorTy() && bits % 8 != 0)) builder_.reject();
  return (bits + 7) / 8 * 8;
}

Registers KernelDecoder::load(const Place& place, llvm::Type* type, bool is_atomic) {
  const int bits = stored_bits(type);
  const uint64_t bytes = scalar_count(type) * bits / 8;
  const int size = word_bytes(place, bytes, bits == 64 ? 8 : 4);
  Registers words(bytes / size);
  for (Register& word : words) word = builder_.new_register();
  move_words(Opcode::load, place, words, size, is_atomic);
  return builder_.repack(words, size * 8, bits);
}

void KernelDecoder::store(const Place& place, const llvm::Value* value, bool is_atomic) {
  Registers scalars = read(value);
  if (value->getType()->isIntegerTy(1)) scalars[0] = builder_.widen(scalars[0], types::predicate);
  const int bits = stored_bits(value->getType());
  const int size = word_bytes(place, scalars.size() * bits / 8, bits == 64 ? 8 : 4);
  move_words(Opcode::store, place, builder_.repack(scalars, bits, size * 8), size, is_atomic);
}

Registers KernelDecoder::make_buffer(const llvm::CallInst& call) {
  if (read(call.getArgOperand(1))[0] != special::zero) builder_.reject();  // A stride.
  return {read(call.getArgOperand(0))[0], read(call.getArgOperand(2))[0]};
}

/// Past the end of a buffer, a load gives zeros and a store does nothing.
Registers KernelDecoder::access_buffer(const llvm::CallInst& call) {
  const bool is_store = call.getType()->isVoidTy();
  const auto argument = [&](unsigned i) { return read(call.getArgOperand(i + (is_store ? 1 : 0))); };
  llvm::Type* type = is_store ? call.getArgOperand(0)->getType() : call.getType();
  const Registers buffer = argument(0);
  const Register offset = builder_.compute(
      "add", u64, {builder_.widen(argument(1)[0], types::u32), builder_.widen(argument(2)[0], types::u32)});
  const Place place{
      .base = builder_.compute("add", u64, {buffer[0], offset}),
      .alignment = std::gcd<uint64_t>(code_.layout().getTypeStoreSize(type).getFixedValue(), 16)};
  const Register is_inside = builder_.compute("lt", u64, {offset, builder_.widen(buffer[1], types::u32)});
  builder_.set_guard(is_inside, false);
  if (is_store) store(place, call.getArgOperand(0), false);
  Registers values = is_store ? Registers{} : load(place, type, false);
  builder_.set_guard(special::zero, true);
  for (Register& value : values) value = builder_.compute("selp", u64, {value, special::zero, is_inside});
  return values;
}

Registers KernelDecoder::access_memory(const Llvm& instruction) {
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
    store(place_of(writer->getPointerOperand(), writer->getAlign()), writer->getValueOperand(),
          writer->isAtomic());
    return {};
  }
  return atomic(instruction);
}

Registers KernelDecoder::fence(const llvm::FenceInst& instruction) {
  const auto scope = instruction.getContext().getSyncScopeName(instruction.getSyncScopeID());
  if (scope == "agent" || scope == "") builder_.emit({.opcode = Opcode::fence});
  return {};
}

Registers KernelDecoder::atomic(const Llvm& instruction) {
  const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction);
  const std::string_view llvm_name =
      update != nullptr ? llvm::AtomicRMWInst::getOperationName(update->getOperation()) : "";
  const auto found = atomic_names.find(llvm_name);
  const std::string_view name = update == nullptr ? "cas" : found == atomic_names.end() ? "" : found->second;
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
  return update != nullptr ? Registers{old} : Registers{old, builder_.compute("eq", type, {old, operand[0]})};
}

Registers KernelDecoder::copy_or_fill(const llvm::MemIntrinsic& call) {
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

}  // namespace heddle::emulator::amdgpu
