#include "codegen/llvm/warp_calls.h"

#include <llvm/IR/Intrinsics.h>

#include "support/error.h"
#include "tir/matrix_instructions.h"

namespace heddle::codegen {

using llvm::Value;

namespace {

llvm::Function* declare(llvm::IRBuilder<>& ir, const std::string& name,
                        llvm::ArrayRef<llvm::Type*> overloads) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(name);
  if (id == llvm::Intrinsic::not_intrinsic) fail("LLVM has no intrinsic {}", name);
  return llvm::Intrinsic::getOrInsertDeclaration(ir.GetInsertBlock()->getModule(), id, overloads);
}

std::vector<Value*> call_for_parts(llvm::IRBuilder<>& ir, llvm::Function* callee,
                                   llvm::ArrayRef<Value*> args) {
  llvm::CallInst* call = ir.CreateCall(callee, args);
  // Otherwise LLVM may move it under a guard that only some lanes pass.
  call->setConvergent();
  call->addFnAttr(llvm::Attribute::WillReturn);
  std::vector<Value*> parts;
  if (const auto* fields = llvm::dyn_cast<llvm::StructType>(call->getType())) {
    for (unsigned i = 0; i < fields->getNumElements(); ++i) parts.push_back(ir.CreateExtractValue(call, i));
  } else if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(call->getType())) {
    for (unsigned i = 0; i < vector->getNumElements(); ++i) parts.push_back(ir.CreateExtractElement(call, i));
  } else {
    parts.push_back(call);
  }
  return parts;
}

/// Takes from `values` as many as fill `type`.
Value* pack(llvm::IRBuilder<>& ir, llvm::Type* type, llvm::ArrayRef<Value*>& values) {
  if (values[0]->getType()->getPrimitiveSizeInBits() == type->getPrimitiveSizeInBits())
    return ir.CreateBitCast(values.consume_front(), type);
  Value* vector = llvm::PoisonValue::get(type);
  for (unsigned i = 0; i < llvm::cast<llvm::FixedVectorType>(type)->getNumElements(); ++i)
    vector = ir.CreateInsertElement(vector, values.consume_front(), i);
  return vector;
}

}  // namespace

std::vector<Value*> emit_matrix_product(llvm::IRBuilder<>& ir, const std::string& instruction,
                                        llvm::ArrayRef<Value*> operands) {
  const tir::MatrixInstruction* row = tir::find_matrix_instruction(instruction);
  if (row == nullptr) fail("there is no matrix instruction named {}", instruction);
  llvm::Function* callee = declare(ir, row->intrinsic, {});
  std::vector<Value*> args;
  // Any parameters beyond the operands are modifiers, which are left off.
  for (llvm::Type* type : callee->getFunctionType()->params())
    args.push_back(operands.empty() ? llvm::Constant::getNullValue(type) : pack(ir, type, operands));
  return call_for_parts(ir, callee, args);
}

std::vector<Value*> emit_matrix_load(llvm::IRBuilder<>& ir, const std::string& instruction, size_t matrices,
                                     Value* row) {
  const std::string name = fmt::format("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{}{}.b16", matrices,
                                       instruction == tir::load_transposed_matrices ? ".trans" : "");
  return call_for_parts(ir, declare(ir, name, {row->getType()}), {row});
}

}  // namespace heddle::codegen
