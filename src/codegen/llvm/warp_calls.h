#pragma once

#include <llvm/IR/IRBuilder.h>

#include <string>
#include <vector>

namespace heddle::codegen {

/// Calls a matrix instruction, and returns the sums. Its intrinsic's signature says how `operands` are
/// packed.
std::vector<llvm::Value*> emit_matrix_product(llvm::IRBuilder<>& ir, const std::string& instruction,
                                              llvm::ArrayRef<llvm::Value*> operands);
/// Calls a matrix load, and returns a word of each matrix.
std::vector<llvm::Value*> emit_matrix_load(llvm::IRBuilder<>& ir, const std::string& instruction,
                                           size_t matrices, llvm::Value* row);

}  // namespace heddle::codegen
