#include "codegen/llvm/emitter.h"

#include <llvm/IR/Module.h>

#include <array>
#include <bit>

#include "codegen/atomics.h"
#include "codegen/llvm/arithmetic.h"
#include "codegen/llvm/shuffles.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::codegen {

using llvm::BasicBlock;
using llvm::Value;
using namespace tir;

namespace {

bool is_contiguous(const Expr& access) {
  const Expr& index = access->operands[0];
  return index->lanes == 1 || (index->op == Op::ramp && index->operands[1].as_int() == 1);
}

llvm::AtomicOrdering ordering_of(const Atomic& atomic) {
  using enum llvm::AtomicOrdering;
  return std::array{Monotonic, Acquire, Release, AcquireRelease, SequentiallyConsistent}.at(
      static_cast<size_t>(atomic.order));
}

llvm::AtomicRMWInst::BinOp operation_of(const Atomic& atomic) {
  using enum llvm::AtomicRMWInst::BinOp;
  return std::array{is_float(atomic.value->dtype) ? FAdd : Add, Min, Max, And, Or, Xor, Xchg}.at(
      static_cast<size_t>(atomic.op));
}

}  // namespace

Emitter::Emitter(llvm::Function* function)
    : ir_(BasicBlock::Create(function->getContext(), "entry", function)) {
  llvm::FastMathFlags flags;
  flags.setAllowContract();
  ir_.setFastMathFlags(flags);
}

void Emitter::emit_barrier() { fail("a barrier needs a GPU target"); }

void Emitter::emit_warp_call(const WarpCall& call) { fail("{} needs a GPU target", call.instruction); }

llvm::SyncScope::ID Emitter::atomic_scope() { return llvm::SyncScope::System; }

void Emitter::emit_atomic(const Atomic& atomic) {
  Value* value = emit(atomic.value);
  Value* address = address_of(atomic.target);
  Value* result = atomic.result ? address_of(*atomic.result) : nullptr;
  const llvm::Align alignment(std::max<uint64_t>(atomic.alignment, size_of(atomic.target->dtype)));
  Value* old = nullptr;
  if (is_float(atomic.value->dtype) && (atomic.op == AtomicOp::min || atomic.op == AtomicOp::max)) {
    old = emit_swap_loop(atomic, address, alignment);
  } else {
    llvm::AtomicRMWInst* update = ir_.CreateAtomicRMW(operation_of(atomic), address, value, alignment,
                                                      ordering_of(atomic), atomic_scope());
    annotate(*update);
    old = update;
  }
  if (atomic.result) store(*atomic.result, result, old);
}

/// No instruction passes NaN through as the IR's minimum and maximum do. The first guess at the old value is
/// zero, so that every access to the element is atomic.
Value* Emitter::emit_swap_loop(const Atomic& atomic, Value* address, llvm::Align alignment) {
  Value* value = emit(atomic.value);
  llvm::IntegerType* bits = ir_.getIntNTy(bits_of(atomic.value->dtype));
  BasicBlock* before = ir_.GetInsertBlock();
  BasicBlock* attempt = BasicBlock::Create(ir_.getContext(), "attempt", before->getParent());
  BasicBlock* after = BasicBlock::Create(ir_.getContext(), "swapped", before->getParent());
  ir_.CreateBr(attempt);

  ir_.SetInsertPoint(attempt);
  llvm::PHINode* guess = ir_.CreatePHI(bits, 2);
  Value* old = ir_.CreateBitCast(guess, value->getType());
  const DType dtype = atomic.value->dtype;
  Value* updated = emit_operation(updated_value(atomic.op, make_var("old", dtype), make_var("value", dtype)),
                                  {old, value});
  const llvm::AtomicOrdering ordering = ordering_of(atomic);
  Value* outcome = ir_.CreateAtomicCmpXchg(address, guess, ir_.CreateBitCast(updated, bits), alignment,
                                           ordering, llvm::AtomicOrdering::Monotonic, atomic_scope());
  guess->addIncoming(llvm::ConstantInt::get(bits, 0), before);
  guess->addIncoming(ir_.CreateExtractValue(outcome, 0), attempt);
  ir_.CreateCondBr(ir_.CreateExtractValue(outcome, 1), after, attempt);
  ir_.SetInsertPoint(after);
  return old;
}

Value* Emitter::emit_operation(const Expr& expr, llvm::ArrayRef<Value*> operands) {
  if (expr->op == Op::shuffle_xor) fail("shuffle_xor needs a GPU target");
  return emit_arithmetic(ir_, expr, operands, known_);
}

llvm::Align Emitter::alignment_of(const Expr& access) const { return llvm::Align(size_of(access->dtype)); }

llvm::IntegerType* Emitter::counter_type(const For& /*loop*/) { return ir_.getInt64Ty(); }

void Emitter::emit(const Body& body) {
  for (size_t i = 0; i < body.size(); ++i) {
    const Stmt& stmt = body[i];
    emitted_.clear();
    if (emit_async(stmt)) continue;
    if (i + 1 < body.size() && emit_together(stmt, body[i + 1])) {
      ++i;
    } else if (const auto* loop = stmt.as<For>()) {
      loop->kind == LoopKind::parallel ? emit_parallel(*loop) : emit_serial(*loop);
    } else if (const auto* assignments = stmt.as<Store>()) {
      emit(*assignments);
    } else if (const auto* branch = stmt.as<If>()) {
      emit(*branch);
    } else if (const auto* allocate = stmt.as<Allocate>()) {
      emit_allocation(*allocate);
    } else if (stmt.as<Barrier>() != nullptr) {
      emit_barrier();
    } else if (const auto* atomic = stmt.as<Atomic>()) {
      emit_atomic(*atomic);
    } else if (const auto* call = stmt.as<WarpCall>()) {
      emit_warp_call(*call);
    } else if (const auto* prefetch = stmt.as<Prefetch>()) {
      constexpr int for_reading = 0, into_second_level = 2, data_cache = 1;
      ir_.CreateIntrinsic(ir_.getVoidTy(), llvm::Intrinsic::prefetch,
                          {address_of(prefetch->element), ir_.getInt32(for_reading),
                           ir_.getInt32(into_second_level), ir_.getInt32(data_cache)});
    } else {
      fail("a function must be lowered before code generation");
    }
  }
  emitted_.clear();
}

void Emitter::emit_serial(const For& loop) {
  llvm::IntegerType* type = counter_type(loop);
  Value* zero = llvm::ConstantInt::get(type, 0);
  Value* extent = ir_.CreateTrunc(emit(loop.extent), type);
  BasicBlock* before = ir_.GetInsertBlock();
  BasicBlock* body = BasicBlock::Create(ir_.getContext(), "for_" + loop.var->name, before->getParent());
  BasicBlock* after = BasicBlock::Create(ir_.getContext(), "end_" + loop.var->name, before->getParent());
  ir_.CreateCondBr(ir_.CreateICmpSGT(extent, zero), body, after);

  ir_.SetInsertPoint(body);
  llvm::PHINode* counter = ir_.CreatePHI(type, 2, loop.var->name);
  counter->addIncoming(zero, before);
  vars_[loop.var] = ir_.CreateZExt(counter, ir_.getInt64Ty());
  const Analyzer outside = known_;
  known_.bind(loop.var, loop.extent);
  emit(loop.body);
  known_ = outside;
  vars_.erase(loop.var);

  Value* next = ir_.CreateAdd(counter, llvm::ConstantInt::get(type, 1), "", true, true);
  counter->addIncoming(next, ir_.GetInsertBlock());
  ir_.CreateCondBr(ir_.CreateICmpSLT(next, extent), body, after);
  ir_.SetInsertPoint(after);
}

void Emitter::emit(const Store& assignments) {
  const auto values =
      map_to_vector(assignments.assignments, [&](const Assignment& one) { return emit(one.value); });
  const auto addresses =
      map_to_vector(assignments.assignments, [&](const Assignment& one) { return address_of(one.target); });
  for (size_t i = 0; i < values.size(); ++i)
    store(assignments.assignments[i].target, addresses[i], values[i]);
}

void Emitter::emit(const If& branch) {
  const auto emit_body = [&](const Body& body) -> Value* {
    emit(body);
    return nullptr;
  };
  if (branch.condition->lanes > 1) {
    emit_masked(emit(branch.condition), nullptr, [&] { return emit_body(branch.then_body); });
  } else {
    emit_branch(
        emit(branch.condition), [&] { return emit_body(branch.then_body); },
        [&] { return emit_body(branch.else_body); });
  }
}

Value* Emitter::emit_branch(Value* condition, llvm::function_ref<Value*()> then_part,
                            llvm::function_ref<Value*()> else_part) {
  const auto new_block = [&](const char* name) {
    return BasicBlock::Create(ir_.getContext(), name, ir_.GetInsertBlock()->getParent());
  };
  BasicBlock* then_block = new_block("then");
  BasicBlock* else_block = new_block("else");
  BasicBlock* after = new_block("merge");
  ir_.CreateCondBr(condition, then_block, else_block);
  const auto emit_side = [&](BasicBlock*& block, llvm::function_ref<Value*()> part) {
    const auto before = emitted_;
    ir_.SetInsertPoint(block);
    Value* value = part();
    block = ir_.GetInsertBlock();
    ir_.CreateBr(after);
    emitted_ = before;
    return value;
  };
  Value* then_value = emit_side(then_block, then_part);
  Value* else_value = emit_side(else_block, else_part);
  ir_.SetInsertPoint(after);
  if (then_value == nullptr) return nullptr;
  llvm::PHINode* merged = ir_.CreatePHI(then_value->getType(), 2);
  merged->addIncoming(then_value, then_block);
  merged->addIncoming(else_value, else_block);
  return merged;
}

Value* Emitter::emit_masked(Value* condition, Value* skipped, llvm::function_ref<Value*()> part) {
  Value* outer_mask = mask_;
  mask_ = outer_mask == nullptr ? condition : ir_.CreateAnd(outer_mask, condition);
  // A load that all lanes share has no mask, and is safe only if some lane wants it.
  Value* result = emit_branch(ir_.CreateOrReduce(mask_), part, [&] { return skipped; });
  mask_ = outer_mask;
  return result;
}

Value* Emitter::emit(const Expr& expr) {
  if (const auto found = emitted_.find(expr); found != emitted_.end()) return found->second;
  Value* value = emit_afresh(expr);
  return emitted_[expr] = value;
}

Value* Emitter::emit_afresh(const Expr& expr) {
  switch (expr->op) {
    case Op::variable: return vars_.at(expr);
    case Op::load: return load(expr);
    case Op::if_then_else: return emit_choice(expr);
    case Op::checked_index: return emit_checked_index(expr);
    default:
      return emit_operation(
          expr, map_to_vector(expr->operands, [&](const Expr& operand) { return emit(operand); }));
  }
}

Value* Emitter::emit_choice(const Expr& choice) {
  Value* condition = emit(choice->operands[0]);
  const auto if_true = [&] { return emit(choice->operands[1]); };
  const auto if_false = [&] { return emit(choice->operands[2]); };
  if (choice->operands[0]->lanes == 1) return emit_branch(condition, if_true, if_false);
  Value* unused = llvm::Constant::getNullValue(value_type(ir_.getContext(), choice->dtype, choice->lanes));
  const auto side = [&](const Expr& value, Value* active, llvm::function_ref<Value*()> part) {
    return value->op == Op::broadcast && value->operands[0]->op == Op::constant
               ? part()
               : emit_masked(active, unused, part);
  };
  Value* true_value = side(choice->operands[1], condition, if_true);
  return ir_.CreateSelect(condition, true_value,
                          side(choice->operands[2], ir_.CreateNot(condition), if_false));
}

Value* Emitter::emit_checked_index(const Expr& check) {
  Value* index = emit(check->operands[0]);
  Value* extent = emit(check->operands[1]);
  Value* is_bad = ir_.CreateICmpUGE(index, extent);
  const bool is_vector = check->lanes > 1;
  Value* counts = is_vector && mask_ != nullptr ? ir_.CreateAnd(is_bad, mask_) : is_bad;
  const auto report = [&]() -> Value* {
    Value* lane = is_vector ? ir_.CreateCountTrailingZeroElems(ir_.getInt32Ty(), counts) : nullptr;
    const auto culprit = [&](Value* all) { return is_vector ? ir_.CreateExtractElement(all, lane) : all; };
    report_bad_index(culprit(index), culprit(extent));
    return nullptr;
  };
  emit_branch(is_vector ? ir_.CreateOrReduce(counts) : counts, report, [] { return nullptr; });
  return ir_.CreateSelect(is_bad, llvm::Constant::getNullValue(index->getType()), index);
}

llvm::Type* Emitter::stored_type(const Expr& access) {
  return value_type(ir_.getContext(), access->dtype == DType::boolean ? DType::u8 : access->dtype,
                    access->lanes);
}

/// The first element of a contiguous access; otherwise a vector of addresses.
Value* Emitter::address_of(const Expr& access) {
  const Expr& index = access->operands[0];
  Value* offset = emit(index->lanes > 1 && is_contiguous(access) ? index->operands[0] : index);
  return ir_.CreateGEP(stored_type(access)->getScalarType(), buffers_.at(access->buffer).address, offset);
}

bool Emitter::is_within_buffer(const Expr& access) const {
  const Interval range = known_.bounds(access->operands[0]);
  return range.min >= 0 && range.max < known_.bounds(access->buffer.shape()[0]).min;
}

Value* Emitter::load_by_shuffling(const Expr& access) {
  // A GPU's vectors are separate registers, so it would only load more.
  if (ir_.GetInsertBlock()->getModule()->getTargetTriple().isGPU()) return nullptr;
  const auto pattern = lane_pattern_of(access->operands[0]);
  if (!pattern) return nullptr;
  auto* type = llvm::cast<llvm::FixedVectorType>(stored_type(access));
  const int64_t size = known_.bounds(access->buffer.shape()[0]).min;
  const Expr& index = access->operands[0];
  const int64_t width = index->op == Op::ramp ? index->operands[1].as_int().value_or(0) : 0;
  if (const auto column = pattern->base.as_int(); column >= 0 && column < width && width <= access->lanes &&
                                                  std::has_single_bit<uint64_t>(width) &&
                                                  size == width * access->lanes)
    return load_column(ir_, type, buffers_.at(access->buffer).address, static_cast<int>(width),
                       static_cast<int>(*column));
  const Interval base = known_.bounds(pattern->base);
  return load_and_shuffle(ir_, type->getElementType(), address_of(access->buffer(pattern->base)),
                          pattern->offsets, base.min >= 0 && base.max < size ? size - base.max : 0, mask_);
}

Value* Emitter::load(const Expr& access) {
  llvm::Type* type = stored_type(access);
  Value* zeros = llvm::Constant::getNullValue(type);
  Value* mask = access->lanes > 1 ? mask_ : nullptr;
  Value* value = nullptr;
  if (!is_contiguous(access)) {
    value = load_by_shuffling(access);
    if (value == nullptr) {
      value = ir_.CreateMaskedGather(type, address_of(access), alignment_of(access), mask, zeros);
    } else if (mask != nullptr) {
      value = ir_.CreateSelect(mask, value, zeros);
    }
  } else if (mask == nullptr || is_within_buffer(access)) {
    llvm::LoadInst* whole = ir_.CreateAlignedLoad(type, address_of(access), alignment_of(access));
    if (buffers_.at(access->buffer).is_constant)
      whole->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir_.getContext(), {}));
    value = mask == nullptr ? whole : ir_.CreateSelect(mask, whole, zeros);
  } else {
    value = ir_.CreateMaskedLoad(type, address_of(access), alignment_of(access), mask, zeros);
  }
  return access->dtype == DType::boolean ? ir_.CreateICmpNE(value, zeros) : value;
}

void Emitter::store(const Expr& access, Value* address, Value* value) {
  if (access->dtype == DType::boolean) value = ir_.CreateZExt(value, stored_type(access));
  Value* mask = access->lanes > 1 ? mask_ : nullptr;
  if (!is_contiguous(access)) {
    ir_.CreateMaskedScatter(value, address, alignment_of(access), mask);
  } else if (mask == nullptr) {
    ir_.CreateAlignedStore(value, address, alignment_of(access));
  } else if (buffers_.at(access->buffer).is_private && is_within_buffer(access)) {
    // Plain loads and stores let LLVM keep a ragged tile in registers.
    Value* old = ir_.CreateAlignedLoad(value->getType(), address, alignment_of(access));
    ir_.CreateAlignedStore(ir_.CreateSelect(mask, value, old), address, alignment_of(access));
  } else {
    ir_.CreateMaskedStore(value, address, alignment_of(access), mask);
  }
}

}  // namespace heddle::codegen
