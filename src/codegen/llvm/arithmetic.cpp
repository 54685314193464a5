#include "codegen/llvm/arithmetic.h"

#include <llvm/IR/Module.h>

#include "support/dtype.h"
#include "support/error.h"

namespace heddle::codegen {

using llvm::Value;
using tir::Expr;
using tir::Op;

namespace {

class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& builder, const Expr& expr, llvm::ArrayRef<Value*> operands)
      : ir_(builder),
        expr_(expr),
        operands_(operands),
        a_(operands.front()),
        b_(operands.back()),
        type_(value_type(builder.getContext(), expr->dtype, expr->lanes)),
        is_signed_(is_signed_int(expr->operands[0]->dtype)) {}

  Value* cast() {
    const DType from = expr_->operands[0]->dtype;
    const DType to = expr_->dtype;
    if (to == DType::boolean)
      return is_float(from) ? ir_.CreateFCmpUNE(a_, zero()) : ir_.CreateICmpNE(a_, zero());
    if (is_float(from) && is_float(to)) {
      // Allowed to contract, LLVM would drop a rounding that is widened again.
      const llvm::IRBuilderBase::FastMathFlagGuard restore_flags(ir_);
      ir_.clearFastMathFlags();
      return ir_.CreateFPCast(a_, type_);
    }
    if (is_float(to)) return is_signed_ ? ir_.CreateSIToFP(a_, type_) : ir_.CreateUIToFP(a_, type_);
    if (!is_float(from)) return ir_.CreateIntCast(a_, type_, is_signed_);
    return ir_.CreateIntrinsic(
        type_, is_signed_int(to) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat, {a_});
  }

  Value* on_floats() {
    switch (expr_->op) {
      case Op::add: return ir_.CreateFAdd(a_, b_);
      case Op::sub: return ir_.CreateFSub(a_, b_);
      case Op::mul: return ir_.CreateFMul(a_, b_);
      case Op::div: return ir_.CreateFDiv(a_, b_);
      case Op::rem: return ir_.CreateFRem(a_, b_);
      case Op::min: return float_extremum(llvm::CmpInst::FCMP_OLT);
      case Op::max: return float_extremum(llvm::CmpInst::FCMP_OGT);
      case Op::eq: return ir_.CreateFCmpOEQ(a_, b_);
      case Op::ne: return ir_.CreateFCmpUNE(a_, b_);
      case Op::lt: return ir_.CreateFCmpOLT(a_, b_);
      case Op::le: return ir_.CreateFCmpOLE(a_, b_);
      case Op::neg: return ir_.CreateFNeg(a_);
      case Op::abs: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a_);
      case Op::floor: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a_);
      case Op::ceil: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::ceil, a_);
      case Op::round: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::roundeven, a_);
      case Op::sqrt: return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a_);
      default: return call_libm();
    }
  }

  Value* on_integers(const tir::Analyzer& known) {
    const bool never_wraps =
        tir::is_index(expr_) && known.bounds(expr_).min != INT64_MIN && known.bounds(expr_).max != INT64_MAX;
    switch (expr_->op) {
      case Op::add: return ir_.CreateAdd(a_, b_, "", false, never_wraps);
      case Op::sub: return ir_.CreateSub(a_, b_, "", false, never_wraps);
      case Op::mul: return ir_.CreateMul(a_, b_, "", false, never_wraps);
      case Op::div:
      case Op::rem:
      case Op::floor_div:
      case Op::floor_mod: return divide(known);
      case Op::min: return ir_.CreateSelect(less(a_, b_), a_, b_);
      case Op::max: return ir_.CreateSelect(less(a_, b_), b_, a_);
      case Op::eq: return ir_.CreateICmpEQ(a_, b_);
      case Op::ne: return ir_.CreateICmpNE(a_, b_);
      case Op::lt: return less(a_, b_);
      case Op::le: return ir_.CreateNot(less(b_, a_));
      case Op::bit_and: return ir_.CreateAnd(a_, b_);
      case Op::bit_or: return ir_.CreateOr(a_, b_);
      case Op::bit_xor: return ir_.CreateXor(a_, b_);
      case Op::bit_not: return ir_.CreateNot(a_);
      case Op::shift_left:
      case Op::shift_right: return shift();
      case Op::neg: return ir_.CreateNeg(a_);
      case Op::abs: return ir_.CreateSelect(less(a_, zero()), ir_.CreateNeg(a_), a_);
      default: fail("no code for {} on integers", tir::name_of(expr_->op));
    }
  }

 private:
  Value* zero() const { return llvm::Constant::getNullValue(a_->getType()); }
  Value* integer(int64_t value) const { return llvm::ConstantInt::getSigned(a_->getType(), value); }
  Value* less(Value* x, Value* y) { return is_signed_ ? ir_.CreateICmpSLT(x, y) : ir_.CreateICmpULT(x, y); }

  Value* float_extremum(llvm::CmpInst::Predicate beats) {
    if (llvm::isa<llvm::Constant>(a_)) std::swap(a_, b_);
    const auto* constant = llvm::dyn_cast<llvm::Constant>(b_);
    const auto* number = llvm::dyn_cast_or_null<llvm::ConstantFP>(
        constant != nullptr && type_->isVectorTy() ? constant->getSplatValue() : constant);
    // One comparison passes on a NaN in the first, and x86 has an instruction for exactly that. In a
    // reduction the first is the running result, which so need not wait for the test of the second.
    Value* extremum = ir_.CreateSelect(ir_.CreateFCmp(beats, b_, a_), b_, a_);
    if (number != nullptr && !number->isNaN()) return extremum;
    return ir_.CreateSelect(ir_.CreateFCmpUNO(b_, b_), b_, extremum);
  }

  Value* call_libm() {
    llvm::Type* scalar = type_->getScalarType();
    const std::string name = fmt::format("{}{}", tir::name_of(expr_->op), scalar->isFloatTy() ? "f" : "");
    const llvm::FunctionCallee function = ir_.GetInsertBlock()->getModule()->getOrInsertFunction(
        name, llvm::FunctionType::get(scalar, std::vector(operands_.size(), scalar), false));
    if (expr_->lanes == 1) return ir_.CreateCall(function, operands_);
    Value* result = zero();
    for (int lane = 0; lane < expr_->lanes; ++lane) {
      std::vector<Value*> args;
      for (Value* operand : operands_) args.push_back(ir_.CreateExtractElement(operand, lane));
      result = ir_.CreateInsertElement(result, ir_.CreateCall(function, args), lane);
    }
    return result;
  }

  Value* divide(const tir::Analyzer& known) {
    const bool wants_quotient = expr_->op == Op::div || expr_->op == Op::floor_div;
    // Inactive lanes may break these bounds, so only a constant divisor is trusted not to trap in a vector.
    const bool divisor_is_safe =
        known.bounds(expr_->operands[1]).min > 0 && (expr_->lanes == 1 || llvm::isa<llvm::Constant>(b_));
    if (divisor_is_safe && known.bounds(expr_->operands[0]).min >= 0)
      return wants_quotient ? ir_.CreateUDiv(a_, b_) : ir_.CreateURem(a_, b_);

    // The processor traps on a divisor of 0, and on the least integer over -1. Both divide by 1 instead.
    Value* by_zero = ir_.CreateICmpEQ(b_, zero());
    Value* by_minus_one =
        is_signed_ ? ir_.CreateICmpEQ(b_, integer(-1)) : llvm::Constant::getNullValue(by_zero->getType());
    Value* divisor = ir_.CreateSelect(ir_.CreateOr(by_zero, by_minus_one), integer(1), b_);
    Value* quotient = is_signed_ ? ir_.CreateSDiv(a_, divisor) : ir_.CreateUDiv(a_, divisor);
    Value* remainder = ir_.CreateSub(a_, ir_.CreateMul(quotient, divisor));
    if (expr_->op == Op::floor_div || expr_->op == Op::floor_mod) {
      Value* rounded_up =
          ir_.CreateAnd(ir_.CreateICmpNE(remainder, zero()), less(ir_.CreateXor(remainder, divisor), zero()));
      quotient = ir_.CreateSelect(rounded_up, ir_.CreateSub(quotient, integer(1)), quotient);
      remainder = ir_.CreateSelect(rounded_up, ir_.CreateAdd(remainder, divisor), remainder);
    }
    if (!wants_quotient) return remainder;
    return ir_.CreateSelect(by_zero, zero(), ir_.CreateSelect(by_minus_one, ir_.CreateNeg(a_), quotient));
  }

  Value* shift() {
    Value* last_bit = integer(bits_of(expr_->dtype) - 1);
    Value* fits = ir_.CreateICmpULE(b_, last_bit);
    if (expr_->op == Op::shift_right && is_signed_)
      return ir_.CreateAShr(a_, ir_.CreateSelect(fits, b_, last_bit));
    // Without the mask, LLVM 22 turns all this into one PTX shift, which sees only 32 bits of the count.
    Value* count = ir_.CreateAnd(b_, last_bit);
    return ir_.CreateSelect(
        fits, expr_->op == Op::shift_left ? ir_.CreateShl(a_, count) : ir_.CreateLShr(a_, count), zero());
  }

  llvm::IRBuilder<>& ir_;
  const Expr& expr_;
  llvm::ArrayRef<Value*> operands_;
  Value* a_;
  Value* b_;
  llvm::Type* type_;
  bool is_signed_;
};

}  // namespace

llvm::Type* value_type(llvm::LLVMContext& context, DType dtype, int lanes) {
  llvm::Type* scalar = llvm::Type::getIntNTy(context, dtype == DType::boolean ? 1 : bits_of(dtype));
  if (dtype == DType::f16) scalar = llvm::Type::getHalfTy(context);
  if (dtype == DType::bf16) scalar = llvm::Type::getBFloatTy(context);
  if (dtype == DType::f32) scalar = llvm::Type::getFloatTy(context);
  if (dtype == DType::f64) scalar = llvm::Type::getDoubleTy(context);
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

Value* emit_arithmetic(llvm::IRBuilder<>& builder, const Expr& expr, llvm::ArrayRef<Value*> operands,
                       const tir::Analyzer& known) {
  llvm::Type* type = value_type(builder.getContext(), expr->dtype, expr->lanes);
  const auto splat = [&](Value* scalar) { return builder.CreateVectorSplat(expr->lanes, scalar); };
  switch (expr->op) {
    case Op::constant:
      if (is_float(expr->dtype)) return llvm::ConstantFP::get(type, expr->value.real);
      return llvm::ConstantInt::get(type, expr->value.integer, is_signed_int(expr->dtype));
    case Op::broadcast: return splat(operands[0]);
    case Op::ramp:
      return builder.CreateAdd(splat(operands[0]),
                               builder.CreateMul(splat(operands[1]), builder.CreateStepVector(type)));
    case Op::select: return builder.CreateSelect(operands[0], operands[1], operands[2]);
    case Op::bitcast: return builder.CreateBitCast(operands[0], type);
    case Op::cast: return Arithmetic(builder, expr, operands).cast();
    default: {
      Arithmetic arithmetic(builder, expr, operands);
      return is_float(expr->operands[0]->dtype) ? arithmetic.on_floats() : arithmetic.on_integers(known);
    }
  }
}

}  // namespace heddle::codegen
