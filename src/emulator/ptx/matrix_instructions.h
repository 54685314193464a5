#pragma once

#include "emulator/ptx/instructions.h"

namespace heddle::emulator::ptx {

/// Decodes `mma`, `ldmatrix` and `cp.async`. Returns false for any other instruction.
bool decode_matrix_instruction(const Statement& statement, Names& names, Builder& builder);

}  // namespace heddle::emulator::ptx
