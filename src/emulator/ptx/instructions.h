#pragma once

#include "emulator/builder.h"
#include "emulator/ptx/syntax.h"

namespace heddle::emulator::ptx {

/// What the names in a function stand for.
class Names {
 public:
  virtual ~Names() = default;
  /// A register, or the constant that holds a variable's address.
  virtual Register value(std::string_view name) = 0;
  virtual Register writable(std::string_view name) = 0;
  virtual bool is_predicate(Register value) const = 0;
  virtual Register carry_flag() = 0;
};

/// Decodes any instruction that does not transfer control.
void decode_instruction(const Statement& statement, Names& names, Builder& builder);

}  // namespace heddle::emulator::ptx
