#pragma once

#include <llvm/IR/IRBuilder.h>

#include <array>

#include "tir/stmt.h"

/// The cards of AMD's that have matrix units add or multiply two float32 registers in one instruction.
namespace heddle::codegen {

/// Whether the statements compute an aligned pair of elements by the same arithmetic, each on its own.
bool are_packable(const tir::Stmt& first, const tir::Stmt& second);

/// The two values. `emit` is for the parts that are not packed.
std::array<llvm::Value*, 2> emit_packed(llvm::IRBuilder<>& ir, const tir::Expr& low, const tir::Expr& high,
                                        llvm::function_ref<llvm::Value*(const tir::Expr&)> emit);

}  // namespace heddle::codegen
