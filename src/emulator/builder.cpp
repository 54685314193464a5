#include "emulator/builder.h"

#include <algorithm>

#include "emulator/addresses.h"
#include "emulator/block_order.h"
#include "emulator/matrices.h"
#include "support/error.h"

namespace heddle::emulator {
namespace {

int64_t append_variable(std::vector<Variable>& variables, std::string name, int64_t bytes,
                        int64_t alignment) {
  if (bytes < 0 || bytes > addresses::max_variable_bytes - 1024 || alignment <= 0) {
    fail("the emulator cannot hold the {} bytes of the variable {}", bytes, name);
  }
  const int64_t offset = (total_bytes(variables) + alignment - 1) / alignment * alignment;
  variables.push_back({std::move(name), offset, bytes});
  return offset;
}

int target_count(const Instruction& instruction) {
  return instruction.opcode == Opcode::branch ? 2 : instruction.opcode == Opcode::jump ? 1 : 0;
}

Opcode opcode_for(std::string_view name, Type type) {
  if (name == "selp") return Opcode::select;
  if (name == "and" && type == types::predicate) return Opcode::conjunction;
  if (name == "or" && type == types::predicate) return Opcode::disjunction;
  return Opcode::compute;
}

}  // namespace

Builder::Builder(std::string name, int lanes) : blocks_(1) {
  kernel_.name = std::move(name);
  kernel_.lanes = lanes;
  kernel_.texts.emplace_back("the kernel's start");
}

Register Builder::constant(uint64_t bits) {
  const auto [entry, is_new] = constants_.try_emplace(bits, kernel_.register_count);
  if (is_new) kernel_.constants.emplace_back(new_register(), bits);
  return entry->second;
}

uint64_t Builder::add_parameter(std::string name, int64_t bytes, int64_t alignment) {
  return addresses::of_region(addresses::parameter_region) +
         append_variable(kernel_.parameters, std::move(name), bytes, alignment);
}

uint64_t Builder::add_shared(std::string name, int64_t bytes, int64_t alignment) {
  const int64_t offset = append_variable(kernel_.shared, std::move(name), bytes, alignment);
  return addresses::of_variable(kernel_.shared.size() - 1, offset);
}

uint64_t Builder::add_local(std::string name, int64_t bytes, int64_t alignment) {
  const int64_t offset = append_variable(kernel_.locals, std::move(name), bytes, alignment);
  return addresses::of_region(addresses::local_region) +
         addresses::of_variable(kernel_.locals.size() - 1, offset);
}

uint64_t Builder::dynamic_shared_address() { return addresses::of_variable(0, 0); }

void Builder::begin_source_instruction(std::string text, bool counts) {
  kernel_.texts.push_back(std::move(text));
  next_counts_ = counts;
  last_temporary_ = special::zero;
  set_guard(special::zero, true);
}

void Builder::set_guard(Register predicate, bool is_negated) {
  guard_ = predicate;
  guard_is_negated_ = is_negated;
}

void Builder::reject() const {
  fail("the emulator does not know the instruction `{}`, in kernel {}", kernel_.texts.back(), kernel_.name);
}

void Builder::emit(Instruction instruction) {
  instruction.counts = std::exchange(next_counts_, false);
  instruction.guard = guard_;
  instruction.guard_is_negated = guard_is_negated_;
  instruction.text = static_cast<uint32_t>(kernel_.texts.size() - 1);
  blocks_[current_].push_back(instruction);
  last_temporary_ = special::zero;
}

Register Builder::compute(Operation operation, const Operands& operands, int rounding) {
  Instruction instruction{.result = new_register(), .operation = operation, .rounding = rounding};
  if (operation == nullptr || operands.size() > instruction.sources.size()) reject();
  std::ranges::copy(operands, instruction.sources.begin());
  emit(instruction);
  return last_temporary_ = instruction.result;
}

Register Builder::compute(std::string_view name, Type type, const Operands& operands, int rounding) {
  if (!type.is_float() || name == "mov" || name == "selp") {
    const Register result = compute(integer_operation(name, type), operands);
    blocks_[current_].back().opcode = opcode_for(name, type);
    return result;
  }
  const Operation operation = float_operation(name, type);
  if (operation != nullptr || !type.is_half()) return compute(operation, operands, rounding);
  Operands wide;
  for (const Register operand : operands) wide.push_back(widen(operand, type));
  const Register result = compute(name, types::f64, wide, rounding);
  return is_float_test(name) ? result : compute("from.f64", type, {result}, rounding);
}

Register Builder::widen(Register value, Type type) {
  if (type.bits == 64) return value;
  if (type.bits >= 8 && std::has_single_bit(static_cast<unsigned>(type.bits)))
    return compute("widen", type, {value});
  return compute("bfe", {type.kind, 64}, {value, special::zero, constant(type.bits)});
}

Register Builder::convert(Register value, Type from, Type to, int rounding) {
  if (from == to) return value;
  if (!from.is_float() && !to.is_float()) return widen(to.bits > from.bits ? widen(value, from) : value, to);
  value = widen(value, from);
  if (!to.is_float()) {
    const bool is_signed = to.kind == Type::signed_int;
    value = compute(is_signed ? "to.s64" : "to.u64", types::f64, {value});
    const Operation clamp = integer_operation(is_signed ? "clamp.s64" : "clamp.u64", to);
    return clamp != nullptr && to.bits < 64 ? compute(clamp, {value}) : value;
  }
  if (!from.is_float()) {
    const char* name = from.kind == Type::signed_int ? "from.s64" : "from.u64";
    if (!to.is_half()) return compute(name, to, {value}, rounding);
    value = compute(name, types::f64, {value}, rounding);
  }
  return to == types::f64 ? value : compute("from.f64", to, {value}, rounding);
}

Builder::Operands Builder::repack(const Operands& pieces, int from_bits, int to_bits) {
  if (from_bits == to_bits) return pieces;
  const int total = static_cast<int>(pieces.size()) * from_bits;
  Operands result;
  for (int start = 0; start < total; start += to_bits) {
    Register packed = special::zero;
    for (int bit = start; bit < std::min(start + to_bits, total); bit += from_bits - bit % from_bits) {
      Register piece = pieces[bit / from_bits];
      if (bit % from_bits != 0) piece = compute("shr", types::u64, {piece, constant(bit % from_bits)});
      packed = bit == start
                   ? piece
                   : compute("bfi", types::u64, {piece, packed, constant(bit - start), constant(64)});
    }
    result.push_back(packed);
  }
  last_temporary_ = special::zero;
  return result;
}

Register Builder::shuffle(Register value, Register source_lane, Register members) {
  const Register result = new_register();
  emit(
      {.opcode = Opcode::shuffle, .result = result, .sources = {value, source_lane, special::zero, members}});
  return result;
}

Register Builder::ballot(Register predicate, Register members) {
  const Register result = new_register();
  emit({.opcode = Opcode::ballot,
        .result = result,
        .sources = {predicate, special::zero, special::zero, members}});
  return result;
}

void Builder::multiply(MatrixProduct product) {
  if (product.shape == nullptr) reject();
  // A long run of products then keeps one set of tables in the host's cache.
  if (!kernel_.products.empty() && *kernel_.products.back().shape == *product.shape)
    product.shape = kernel_.products.back().shape;
  emit({.opcode = Opcode::multiply, .amount = static_cast<uint32_t>(kernel_.products.size())});
  kernel_.products.push_back(std::move(product));
}

void Builder::assign(Register target, Register value) {
  if (value == special::zero || value != last_temporary_) value = compute("mov", types::u64, {value});
  blocks_[current_].back().result = target;
  if (value + 1 == kernel_.register_count) --kernel_.register_count;
  last_temporary_ = special::zero;
}

Builder::Label Builder::new_label() {
  blocks_.emplace_back();
  return static_cast<Label>(blocks_.size() - 1);
}

void Builder::place(Label label) {
  if (!blocks_[label].empty() || label == current_) fail("kernel {} defines a label twice", kernel_.name);
  next_counts_ = false;
  jump(label);
  current_ = label;
}

void Builder::end_block(Instruction terminator) {
  set_guard(special::zero, true);
  emit(terminator);
  current_ = new_label();
}

void Builder::jump(Label target) { end_block({.opcode = Opcode::jump, .targets = {target}}); }

void Builder::branch(Register condition, Label if_true, Label if_false) {
  end_block({.opcode = Opcode::branch, .sources = {condition}, .targets = {if_true, if_false}});
}

void Builder::stop(Opcode exit_or_trap) { end_block({.opcode = exit_or_trap}); }

Kernel Builder::finish() && {
  next_counts_ = false;
  stop(Opcode::exit);
  std::vector<std::vector<uint32_t>> successors(blocks_.size());
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (blocks_[block].empty()) continue;
    const Instruction& last = blocks_[block].back();
    successors[block].assign(last.targets.begin(), last.targets.begin() + target_count(last));
  }
  std::vector<uint32_t> starts(blocks_.size());
  for (const uint32_t block : reconvergence_order(successors)) {
    if (blocks_[block].empty()) fail("kernel {} branches to a label that it does not define", kernel_.name);
    starts[block] = static_cast<uint32_t>(kernel_.code.size());
    kernel_.code.insert(kernel_.code.end(), blocks_[block].begin(), blocks_[block].end());
  }
  for (Instruction& instruction : kernel_.code) {
    for (int i = 0; i < target_count(instruction); ++i)
      instruction.targets[i] = starts[instruction.targets[i]];
  }
  return std::move(kernel_);
}

}  // namespace heddle::emulator
