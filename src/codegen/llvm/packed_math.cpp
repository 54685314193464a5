#include "codegen/llvm/packed_math.h"

#include <llvm/IR/IntrinsicsAMDGPU.h>

#include <algorithm>

#include "tir/powers.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using llvm::Value;
using namespace tir;

namespace {

/// Packing follows the tree, and would repeat the parts that a large formula shares.
constexpr int64_t largest_formula = 40;

bool have_one_instruction(const Expr& low, const Expr& high) {
  return low != high && low->op == high->op && low->dtype == DType::f32 &&
         (low->op == Op::add || low->op == Op::sub || low->op == Op::mul);
}

Value* pack(llvm::IRBuilder<>& ir, const Expr& low, const Expr& high,
            llvm::function_ref<Value*(const Expr&)> emit) {
  if (!have_one_instruction(low, high)) {
    Value* half =
        ir.CreateInsertElement(llvm::FixedVectorType::get(ir.getFloatTy(), 2), emit(low), uint64_t{0});
    return ir.CreateInsertElement(half, emit(high), 1);
  }
  Value* a = pack(ir, low->operands[0], high->operands[0], emit);
  Value* b = pack(ir, low->operands[1], high->operands[1], emit);
  return low->op == Op::add   ? ir.CreateFAdd(a, b)
         : low->op == Op::sub ? ir.CreateFSub(a, b)
                              : ir.CreateFMul(a, b);
}

const Assignment* only_assignment(const Stmt& stmt) {
  const auto* store = stmt.as<Store>();
  return store != nullptr && store->assignments.size() == 1 ? store->assignments.data() : nullptr;
}

}  // namespace

bool are_packable(const Stmt& first, const Stmt& second) {
  const Assignment* low = only_assignment(first);
  const Assignment* high = only_assignment(second);
  if (low == nullptr || high == nullptr) return false;
  const Buffer& buffer = low->target->buffer;
  const int64_t place = low->target->operands[0].as_int().value_or(1);
  if (place % 2 != 0 || high->target != buffer(place + 1) || low->value->tree_size > largest_formula)
    return false;
  const auto may_read_low = [&](const Expr& load) { return load->buffer == buffer && load != high->target; };
  const auto exponents = std::pair(flushed_exponent_of(low->value), flushed_exponent_of(high->value));
  return std::ranges::none_of(loads_in(high->value), may_read_low) &&
         (exponents.first && exponents.second ? have_one_instruction(*exponents.first, *exponents.second)
                                              : have_one_instruction(low->value, high->value));
}

std::array<Value*, 2> emit_packed(llvm::IRBuilder<>& ir, const Expr& low, const Expr& high,
                                  llvm::function_ref<Value*(const Expr&)> emit) {
  const auto exponent = flushed_exponent_of(low);
  Value* pair = exponent ? pack(ir, *exponent, *flushed_exponent_of(high), emit) : pack(ir, low, high, emit);
  const auto half = [&](uint64_t which) -> Value* {
    Value* value = ir.CreateExtractElement(pair, which);
    return exponent ? ir.CreateIntrinsic(ir.getFloatTy(), llvm::Intrinsic::amdgcn_exp2, {value}) : value;
  };
  return {half(0), half(1)};
}

}  // namespace heddle::codegen
