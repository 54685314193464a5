#pragma once

#include <llvm/IR/IRBuilder.h>

#include "tir/analyzer.h"

/// Reading a vector whose lanes lie close together, but not side by side, without a gather.
namespace heddle::codegen {

/// Lane `i` reads the element `base + offsets[i]`. The least offset is 0.
struct LanePattern {
  tir::Expr base;
  std::vector<int> offsets;
};
std::optional<LanePattern> lane_pattern_of(const tir::Expr& index);

/// Loads whole vectors from `first`, the address of the pattern's base, and picks the lanes out of them.
/// Gives null where a gather is needed after all. `room` is how many elements are known to be readable from
/// there.
llvm::Value* load_and_shuffle(llvm::IRBuilder<>& ir, llvm::Type* element, llvm::Value* first,
                              const std::vector<int>& offsets, int64_t room, llvm::Value* mask);

/// One column of a matrix whose rows are `width` apart, a power of two. Reading all the columns shares most
/// of the shuffles, which makes this a transposition in registers.
llvm::Value* load_column(llvm::IRBuilder<>& ir, llvm::FixedVectorType* type, llvm::Value* matrix, int width,
                         int column);

}  // namespace heddle::codegen
