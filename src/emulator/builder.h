#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "emulator/operations.h"

namespace heddle::emulator {

/// What the readers assemble a kernel with. Values flow through fresh registers; `assign` writes a named one.
class Builder {
 public:
  using Label = uint32_t;
  using Operands = std::vector<Register>;

  Builder(std::string name, int lanes);

  Register new_register() { return kernel_.register_count++; }
  Register constant(uint64_t bits);
  void limit_threads(int64_t threads) { kernel_.max_threads = threads; }
  int lanes() const { return kernel_.lanes; }

  /// These return the variable's address: generic, except that a shared one is relative to its region.
  uint64_t add_parameter(std::string name, int64_t bytes, int64_t alignment);
  uint64_t add_shared(std::string name, int64_t bytes, int64_t alignment);
  uint64_t add_local(std::string name, int64_t bytes, int64_t alignment);
  static uint64_t dynamic_shared_address();

  /// What is emitted from here on came from `text`. It starts without a guard.
  void begin_source_instruction(std::string text, bool counts = true);
  void set_guard(Register predicate, bool is_negated);
  /// Fails, and names the source instruction.
  [[noreturn]] void reject() const;

  void emit(Instruction instruction);
  Register compute(Operation operation, const Operands& operands, int rounding = FE_TONEAREST);
  /// Applies an operation from the tables. The operands of 16-bit floats must all be of that type.
  Register compute(std::string_view name, Type type, const Operands& operands, int rounding = FE_TONEAREST);
  /// `value` as a 64-bit integer or float of its own kind. Integers may have any width.
  Register widen(Register value, Type type);
  /// Floats become integers by truncation, with saturation.
  Register convert(Register value, Type from, Type to, int rounding = FE_TONEAREST);
  /// The same bits, the least significant first, in pieces of another size.
  Operands repack(const Operands& pieces, int from_bits, int to_bits);
  Register shuffle(Register value, Register source_lane, Register members);
  Register ballot(Register predicate, Register members);
  /// Rejects a product that has no shape.
  void multiply(MatrixProduct product);
  /// Copies `value`. If the last instruction made it, that one is redirected, and `value` must not be used
  /// again.
  void assign(Register target, Register value);

  Label new_label();
  /// Starts a basic block, into which the previous one falls.
  void place(Label label);
  void jump(Label target);
  void branch(Register condition, Label if_true, Label if_false);
  void stop(Opcode exit_or_trap);

  Kernel finish() &&;

 private:
  void end_block(Instruction terminator);

  Kernel kernel_;
  std::unordered_map<uint64_t, Register> constants_{{0, special::zero}};
  std::vector<std::vector<Instruction>> blocks_;
  Label current_ = 0;
  Register last_temporary_ = special::zero;
  Register guard_ = special::zero;
  bool guard_is_negated_ = true;
  bool next_counts_ = false;
};

}  // namespace heddle::emulator
