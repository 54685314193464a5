#include "codegen/llvm/gpu_emitter.h"

#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/Module.h>

#include "codegen/atomics.h"
#include "codegen/device_code.h"
#include "codegen/llvm/warp_calls.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/matrix_instructions.h"
#include "tir/powers.h"

namespace heddle::codegen {

using llvm::Value;
using namespace tir;

namespace {

// Both vendors number these address spaces alike.
constexpr unsigned global_space = 1;
constexpr unsigned shared_space = 3;
constexpr llvm::Align widest_access = llvm::Align::Constant<16>();

/// The byte offsets of the fields of `runtime::BadIndex`, after the flag at 0.
constexpr int bad_index_offset = 8;
constexpr int bad_extent_offset = 16;

bool needs_math_library(const Expr& expr) {
  return is_float(expr->dtype) && (expr->op == Op::rem || (expr->op >= Op::exp && expr->op <= Op::pow));
}

llvm::Function* declare_kernel(const Func& func, llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  std::vector<llvm::Type*> params(func.inputs.size() + func.outputs.size() + 1,
                                  llvm::PointerType::get(context, global_space));
  params.insert(params.end(), symbolic_extents(func).size(), llvm::Type::getInt64Ty(context));
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), params, false),
                             llvm::Function::ExternalLinkage, func.name, module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr(llvm::Attribute::Convergent);
  return function;
}

}  // namespace

GpuEmitter::GpuEmitter(const DeviceKernel& kernel, const Target& target, llvm::Module& module)
    : Emitter(declare_kernel(kernel.func, module)),
      kernel_(kernel),
      target_(target),
      function_(ir_.GetInsertBlock()->getParent()) {}

void GpuEmitter::emit_kernel() {
  describe_launch(*function_);
  bind_parameters();
  known_ = launch_ranges(kernel_);
  const auto [block_intrinsic, thread_intrinsic] = index_intrinsics();
  bind_index(kernel_.func.dims[0], block_intrinsic, most_blocks(kernel_));
  thread_ = bind_index(kernel_.func.dims[1], thread_intrinsic, kernel_.threads);
  emit(kernel_.func.body);
  ir_.CreateRetVoid();
}

void GpuEmitter::bind_parameters() {
  const bool threads_cooperate = threads_communicate(kernel_.func);
  llvm::Argument* param = function_->arg_begin();
  for (const Buffer& buffer : concatenate(kernel_.func.inputs, kernel_.func.outputs)) {
    const bool is_input = param->getArgNo() < kernel_.func.inputs.size();
    param->setName(buffer.name());
    param->addAttr(llvm::Attribute::getWithAlignment(ir_.getContext(), widest_access));
    if (is_input || !threads_cooperate) param->addAttr(llvm::Attribute::NoAlias);
    if (is_input) param->addAttr(llvm::Attribute::ReadOnly);
    buffers_[buffer] = {.address = param++, .is_constant = is_input};
  }
  param->setName("bad_index");
  param->addAttr(llvm::Attribute::NoAlias);
  bad_index_ = param++;
  for (const Var& dim : symbolic_extents(kernel_.func)) {
    param->setName(dim->name);
    if (dim->range.max < INT64_MAX) {
      const llvm::ConstantRange range(llvm::APInt(64, dim->range.min, true),
                                      llvm::APInt(64, dim->range.max + 1, true));
      param->addAttr(llvm::Attribute::get(ir_.getContext(), llvm::Attribute::Range, range));
    }
    vars_[dim] = param++;
  }
}

Value* GpuEmitter::bind_index(const Var& var, llvm::Intrinsic::ID intrinsic, int64_t count) {
  llvm::CallInst* index = ir_.CreateIntrinsic(ir_.getInt32Ty(), intrinsic, {}, {}, var->name);
  index->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, count)});
  vars_[var] = ir_.CreateZExt(index, ir_.getInt64Ty());
  return index;
}

void GpuEmitter::emit_parallel(const For& loop) {
  fail("parallel loop {} cannot run inside a GPU thread", loop.var->name);
}

Value* GpuEmitter::shared_memory() {
  if (shared_ == nullptr) {
    const bool is_dynamic = dynamic_shared_bytes(kernel_, target_) > 0;
    auto* type =
        llvm::ArrayType::get(ir_.getInt8Ty(), is_dynamic ? 0 : std::max<int64_t>(kernel_.shared_bytes, 1));
    shared_ = new llvm::GlobalVariable(
        *function_->getParent(), type, false,
        is_dynamic ? llvm::GlobalValue::ExternalLinkage : llvm::GlobalValue::InternalLinkage,
        is_dynamic ? nullptr : llvm::UndefValue::get(type), kernel_.func.name + "$shared", nullptr,
        llvm::GlobalValue::NotThreadLocal, shared_space);
    shared_->setAlignment(widest_access);
  }
  return shared_;
}

Value* GpuEmitter::private_memory(const Buffer& buffer) {
  llvm::IRBuilder<> entry(&function_->getEntryBlock(), function_->getEntryBlock().begin());
  auto* type = llvm::ArrayType::get(stored_type(buffer(0)), private_elements(buffer, known_));
  llvm::AllocaInst* space = entry.CreateAlloca(type, nullptr, buffer.name());
  space->setAlignment(widest_access);
  return space;
}

void GpuEmitter::emit_allocation(const Allocate& allocate) {
  const Buffer& buffer = allocate.buffer;
  if (allocate.shared_offset) {
    buffers_[buffer] = {ir_.CreateConstGEP1_64(ir_.getInt8Ty(), shared_memory(), *allocate.shared_offset)};
  } else {
    buffers_[buffer] = {.address = private_memory(buffer), .is_private = true};
  }
  emit(allocate.body);
  buffers_.erase(buffer);
}

void GpuEmitter::emit_warp_call(const WarpCall& call) {
  const std::vector<Value*> values =
      is_matrix_load(call)
          ? emit_matrix_load(ir_, call.instruction, call.results.size(), address_of(call.operands[0]))
          : emit_matrix_product(ir_, call.instruction, map_to_vector(call.operands, [&](const Expr& operand) {
                                  return emit(operand);
                                }));
  for (size_t i = 0; i < values.size(); ++i) {
    const Expr& result = call.results[i];
    store(result, address_of(result), ir_.CreateBitCast(values[i], stored_type(result)));
  }
}

/// Fences order it, since the NVPTX back end ignores an atomic instruction's own ordering.
void GpuEmitter::emit_atomic(const Atomic& atomic) {
  const auto fence = [&](llvm::AtomicOrdering ordering) {
    ir_.CreateFence(
        atomic.order == MemoryOrder::sequential ? llvm::AtomicOrdering::SequentiallyConsistent : ordering,
        atomic_scope());
  };
  Atomic relaxed = atomic;
  relaxed.order = MemoryOrder::relaxed;
  if (releases(atomic.order)) fence(llvm::AtomicOrdering::Release);
  Emitter::emit_atomic(relaxed);
  if (acquires(atomic.order)) fence(llvm::AtomicOrdering::Acquire);
}

void GpuEmitter::report_bad_index(Value* index, Value* extent) {
  llvm::AtomicRMWInst* was_set =
      ir_.CreateAtomicRMW(llvm::AtomicRMWInst::Xchg, bad_index_, ir_.getInt32(1), llvm::MaybeAlign(),
                          llvm::AtomicOrdering::Monotonic, atomic_scope());
  annotate(*was_set);
  const auto fill_in = [&]() -> Value* {
    ir_.CreateStore(index, ir_.CreateConstGEP1_64(ir_.getInt8Ty(), bad_index_, bad_index_offset));
    ir_.CreateStore(extent, ir_.CreateConstGEP1_64(ir_.getInt8Ty(), bad_index_, bad_extent_offset));
    return nullptr;
  };
  emit_branch(ir_.CreateIsNull(was_set), fill_in, [] { return nullptr; });
}

llvm::Align GpuEmitter::alignment_of(const Expr& access) const {
  return llvm::Align(size_of(access->dtype) * access->lanes);
}

llvm::IntegerType* GpuEmitter::counter_type(const For& loop) {
  return fits_32_bits(loop.extent, known_) ? ir_.getInt32Ty() : ir_.getInt64Ty();
}

Value* GpuEmitter::emit_operation(const Expr& expr, llvm::ArrayRef<Value*> operands) {
  if (expr->op == Op::shuffle_xor)
    return shuffle(operands[0], static_cast<int>(expr->operands[1].int_value()));
  if (const auto exponent = flushed_exponent_of(expr))
    return ir_.CreateIntrinsic(ir_.getFloatTy(), flushed_exp2_intrinsic(), {emit(*exponent)});
  if (is_power_of_two(expr)) return call_math_library("exp2", DType::f32, operands[1]);
  if (needs_math_library(expr))
    return call_math_library(expr->op == Op::rem ? "fmod" : name_of(expr->op), expr->dtype, operands);
  if (expr->op == Op::max && expr->dtype == DType::f32 && expr->operands[1]->op != Op::constant)
    return ir_.CreateMaximum(operands[0], operands[1]);
  if (!is_narrow_index_math(expr)) return Emitter::emit_operation(expr, operands);
  // Registers have 32 bits. The optimiser removes the conversions between one operation and the next.
  Value* result = Emitter::emit_operation(expr, map_to_vector(operands, [&](Value* operand) {
                                            return ir_.CreateTrunc(operand, ir_.getInt32Ty());
                                          }));
  return is_comparison(expr->op) ? result : ir_.CreateSExt(result, ir_.getInt64Ty());
}

bool GpuEmitter::is_narrow_index_math(const Expr& expr) const {
  const auto fits = [&](const Expr& part) { return fits_32_bits(part, known_); };
  return !expr->operands.empty() && (is_comparison(expr->op) || fits(expr)) &&
         std::ranges::all_of(expr->operands, fits);
}

/// Lanes exchange 32 bits at a time.
Value* GpuEmitter::shuffle(Value* value, int lane_bits) {
  llvm::IntegerType* bits_type = ir_.getIntNTy(value->getType()->getScalarSizeInBits());
  Value* bits = ir_.CreateBitCast(value, bits_type);
  const auto low_word = [&](Value* part) {
    Value* word = shuffle_word(ir_.CreateZExtOrTrunc(part, ir_.getInt32Ty()), lane_bits);
    return ir_.CreateZExtOrTrunc(word, bits_type);
  };
  Value* result = low_word(bits);
  if (bits_type->getBitWidth() == 64)
    result = ir_.CreateOr(ir_.CreateShl(low_word(ir_.CreateLShr(bits, 32)), 32), result);
  return ir_.CreateBitCast(result, value->getType());
}

Value* GpuEmitter::call_math_library(std::string_view name, DType dtype, llvm::ArrayRef<Value*> operands) {
  llvm::Type* type = operands[0]->getType();
  llvm::FunctionCallee callee = function_->getParent()->getOrInsertFunction(
      math_function(name, dtype), llvm::FunctionType::get(type, std::vector(operands.size(), type), false));
  auto* function = llvm::cast<llvm::Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  return ir_.CreateCall(callee, operands);
}

}  // namespace heddle::codegen
