#include "codegen/llvm/cpu_kernel.h"

#include <llvm/IR/Module.h>

#include "codegen/llvm/emitter.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/math.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using llvm::Value;
using namespace tir;

namespace {

/// Small enough for any thread's stack, and large enough for whatever could stay in registers.
constexpr int64_t max_stack_buffer_bytes = 4096;
constexpr int64_t max_buffer_bytes = int64_t{1} << 46;

/// The fields of `runtime::KernelContext`, each a pointer.
enum class ContextField : uint8_t { parallel_for, report_bad_index };

/// What a kernel or one of its tasks works with.
struct Captures {
  std::vector<Buffer> buffers;
  std::vector<Var> vars;
};

llvm::Function* declare(llvm::Module& module, const Target& target, const std::string& name,
                        llvm::Type* result, llvm::ArrayRef<llvm::Type*> params) {
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, params, false),
                                          llvm::Function::InternalLinkage, name, module);
  const std::string vector_bits = std::to_string(target.vector_bytes * 8);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->addFnAttr("tune-cpu", target.cpu);
  function->addFnAttr("prefer-vector-width", vector_bits);
  function->addFnAttr("min-legal-vector-width", vector_bits);
  return function;
}

/// Emits a function `status (buffers..., vars..., memory, context)`. Passing buffers as parameters is what
/// tells LLVM that they do not overlap; the thin entry points that the runtime calls unpack their arguments
/// and inline it.
class CpuEmitter final : public Emitter {
 public:
  CpuEmitter(llvm::Module& module, const Target& target, const std::string& name, const Captures& captures,
             const Analyzer& known, bool is_task)
      : CpuEmitter(declare_body(module, target, name, captures), target, is_task) {
    known_ = known;
    auto* param = function_->arg_begin();
    for (const Buffer& buffer : captures.buffers) {
      param->setName(buffer.name());
      param->addAttr(llvm::Attribute::NoAlias);
      buffers_[buffer] = {param++};
    }
    for (const Var& var : captures.vars) vars_[var] = param++;
    param->addAttr(llvm::Attribute::NoAlias);
    memory_ = param++;
    context_ = param;
  }

  llvm::Function* finish(const Body& body) {
    emit(body);
    ir_.CreateRet(ir_.getInt32(0));
    return function_;
  }

  /// How much of `memory` it uses: a kernel's workspace, or a task's scratch.
  int64_t memory_bytes() const { return peak_bytes_; }

 private:
  CpuEmitter(llvm::Function* function, const Target& target, bool is_task)
      : Emitter(function), function_(function), target_(target), is_task_(is_task) {}

  static llvm::Function* declare_body(llvm::Module& module, const Target& target, const std::string& name,
                                      const Captures& captures) {
    llvm::IRBuilder<> types(module.getContext());
    std::vector<llvm::Type*> params(captures.buffers.size(), types.getPtrTy());
    params.insert(params.end(), captures.vars.size(), types.getInt64Ty());
    params.insert(params.end(), 2, types.getPtrTy());
    llvm::Function* function = declare(module, target, name + ".body", types.getInt32Ty(), params);
    function->addFnAttr(llvm::Attribute::AlwaysInline);
    return function;
  }

  Value* stack_bytes(int64_t bytes, const std::string& name) {
    llvm::IRBuilder<> entry(&function_->getEntryBlock(), function_->getEntryBlock().begin());
    llvm::AllocaInst* space = entry.CreateAlloca(llvm::ArrayType::get(ir_.getInt8Ty(), bytes), nullptr, name);
    space->setAlignment(llvm::Align(buffer_alignment));
    return space;
  }

  llvm::CallInst* call_context(ContextField field, llvm::Type* result, std::vector<Value*> args) {
    args.insert(args.begin(), context_);
    Value* callee = ir_.CreateLoad(ir_.getPtrTy(),
                                   ir_.CreateConstGEP1_64(ir_.getPtrTy(), context_, static_cast<int>(field)));
    return ir_.CreateCall(llvm::FunctionType::get(result, map_to_vector(args, &Value::getType), false),
                          callee, args);
  }

  void report_bad_index(Value* index, Value* extent) override {
    call_context(ContextField::report_bad_index, ir_.getVoidTy(), {index, extent})
        ->addFnAttr(llvm::Attribute::Cold);
  }

  void emit_allocation(const Allocate& allocate) override {
    const Buffer& buffer = allocate.buffer;
    const int64_t elements = known_.bounds(buffer.shape()[0]).max;
    if (elements > max_buffer_bytes)
      fail("temporary {} is too large; its extents need tighter ranges", buffer.name());
    const int64_t bytes =
        round_up(elements * static_cast<int64_t>(size_of(buffer.dtype())), buffer_alignment);
    const int64_t offset = used_bytes_;
    if (bytes <= max_stack_buffer_bytes) {
      buffers_[buffer] = {stack_bytes(bytes, buffer.name()), true};
    } else {
      buffers_[buffer] = {ir_.CreateConstGEP1_64(ir_.getInt8Ty(), memory_, offset, buffer.name()), true};
      peak_bytes_ = std::max(peak_bytes_, used_bytes_ += bytes);
    }
    emit(allocate.body);
    used_bytes_ = offset;
    buffers_.erase(buffer);
  }

  Captures captures_of(const Body& body) const {
    Captures captures;
    const auto capture = [&](const Expr& part) {
      if (vars_.contains(part)) push_unique(captures.vars, part);
      if (part->op == Op::load && buffers_.contains(part->buffer))
        push_unique(captures.buffers, part->buffer);
    };
    for_each_expr(body, [&](const Expr& expr) { visit(expr, capture); });
    return captures;
  }

  void emit_parallel(const For& loop) override {
    if (is_task_) {
      emit_serial(loop);
      return;
    }
    std::vector<Axis> axes;
    const Body* body = nullptr;
    for (const For* next = &loop; next != nullptr && next->kind == LoopKind::parallel;
         next = body->size() == 1 ? body->front().as<For>() : nullptr) {
      if (uses_any(next->extent, vars_of(axes)) || (!axes.empty() && known_.bounds(next->extent).min < 0))
        break;
      axes.push_back({next->var, next->extent});
      body = &next->body;
    }
    const Captures captured = captures_of(*body);
    Analyzer inside = known_;
    for (const Axis& axis : axes) inside.bind(axis.var, axis.extent);
    const std::string name =
        fmt::format("{}.{}", function_->getName().split('.').first.str(), loop.var->name);
    CpuEmitter task(*function_->getParent(), target_, name,
                    {captured.buffers, concatenate(captured.vars, vars_of(axes))}, inside, true);
    llvm::Function* task_body = task.finish(*body);

    std::vector<Value*> fields =
        map_to_vector(captured.buffers, [&](const Buffer& buffer) { return buffers_.at(buffer).address; });
    for (const Var& var : captured.vars) fields.push_back(vars_.at(var));
    const std::vector<Value*> extents =
        map_to_vector(axes, [&](const Axis& axis) { return emit(axis.extent); });
    Value* count = emit(element_count(extents_of(axes)));
    Value* closure = nullptr;
    llvm::Function* entry = make_task_entry(name, task_body, fields, extents, closure);
    Value* status = call_context(ContextField::parallel_for, ir_.getInt32Ty(),
                                 {entry, closure, count, ir_.getInt64(task.memory_bytes())});
    return_unless_zero(status);
  }

  /// Builds the `runtime::Task` that calls `body`, and here the closure that carries values to it.
  llvm::Function* make_task_entry(const std::string& name, llvm::Function* body, std::vector<Value*> args,
                                  const std::vector<Value*>& extents, Value*& closure) {
    llvm::Function* entry = declare(*function_->getParent(), target_, name, ir_.getVoidTy(),
                                    {ir_.getPtrTy(), ir_.getInt64Ty(), ir_.getPtrTy()});
    llvm::IRBuilder<> inside(llvm::BasicBlock::Create(ir_.getContext(), "entry", entry));
    closure = stack_bytes(8 * std::ssize(concatenate(args, extents)) + 8, "closure");
    int slot = 0;
    const auto carry = [&](Value* value) -> Value* {
      if (llvm::isa<llvm::ConstantInt>(value)) return value;
      ir_.CreateStore(value, ir_.CreateConstGEP1_64(ir_.getInt64Ty(), closure, slot));
      return inside.CreateLoad(value->getType(),
                               inside.CreateConstGEP1_64(ir_.getInt64Ty(), entry->getArg(0), slot++));
    };
    for (Value*& arg : args) arg = carry(arg);
    std::vector<Value*> counters(extents.size());
    Value* rest = entry->getArg(1);
    for (size_t axis = extents.size() - 1; axis > 0; --axis) {
      Value* extent = carry(extents[axis]);
      counters[axis] = inside.CreateURem(rest, extent);
      rest = inside.CreateUDiv(rest, extent);
    }
    counters[0] = rest;
    inside.CreateCall(body, concatenate(args, counters, {entry->getArg(2), carry(context_)}));
    inside.CreateRetVoid();
    return entry;
  }

  void return_unless_zero(Value* status) {
    auto* failed = llvm::BasicBlock::Create(ir_.getContext(), "failed", function_);
    auto* succeeded = llvm::BasicBlock::Create(ir_.getContext(), "succeeded", function_);
    ir_.CreateCondBr(ir_.CreateIsNull(status), succeeded, failed);
    llvm::IRBuilder<>(failed).CreateRet(status);
    ir_.SetInsertPoint(succeeded);
  }

  llvm::Function* function_;
  const Target& target_;
  bool is_task_;
  Value* memory_ = nullptr;
  Value* context_ = nullptr;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace

int64_t emit_cpu_kernel(const Func& kernel, const Target& target, llvm::Module& module) {
  llvm::IRBuilder<> ir(module.getContext());
  llvm::Function* entry =
      declare(module, target, kernel.name, ir.getInt32Ty(), {ir.getPtrTy(), ir.getPtrTy(), ir.getPtrTy()});
  entry->setLinkage(llvm::Function::ExternalLinkage);
  const Captures params{concatenate(kernel.inputs, kernel.outputs), kernel.dims};
  CpuEmitter emitter(module, target, kernel.name, params, {}, false);
  llvm::Function* body = emitter.finish(kernel.body);

  ir.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", entry));
  const auto element = [&](unsigned list, llvm::Type* type, size_t i) {
    return ir.CreateLoad(type, ir.CreateConstGEP1_64(type, entry->getArg(list), i));
  };
  std::vector<Value*> args;
  for (size_t i = 0; i < params.buffers.size(); ++i) args.push_back(element(0, ir.getPtrTy(), i));
  for (size_t i = 0; i < params.vars.size(); ++i) args.push_back(element(1, ir.getInt64Ty(), i));
  args.push_back(element(0, ir.getPtrTy(), params.buffers.size()));
  args.push_back(entry->getArg(2));
  ir.CreateRet(ir.CreateCall(body, args));
  return emitter.memory_bytes();
}

}  // namespace heddle::codegen
