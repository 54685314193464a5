#include <llvm/IR/IntrinsicsNVPTX.h>

#include "codegen/device_code.h"
#include "codegen/llvm/gpu_emitter.h"
#include "codegen/llvm/gpu_kernel.h"
#include "support/error.h"
#include "tir/matrix_instructions.h"

namespace heddle::codegen {

using llvm::Value;
using namespace tir;

namespace {

class NvptxEmitter final : public GpuEmitter {
 public:
  NvptxEmitter(const DeviceKernel& kernel, const Target& target, llvm::Module& module)
      : GpuEmitter(kernel, target, module) {}

 private:
  void describe_launch(llvm::Function& function) override {
    function.setCallingConv(llvm::CallingConv::PTX_Kernel);
    function.addFnAttr("nvvm.maxntid", std::to_string(kernel_.threads));
    // Unless told that one resident block is enough, ptxas spills registers to make room for more.
    function.addFnAttr("nvvm.minctasm", "1");
    // This stops LLVM from forming vector accesses of its own. It would widen three neighbouring loads to
    // four, and so read past the end of a buffer.
    function.addFnAttr(llvm::Attribute::NoImplicitFloat);
  }

  std::pair<llvm::Intrinsic::ID, llvm::Intrinsic::ID> index_intrinsics() const override {
    return {llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x};
  }

  /// Every thread arrives, so the wait ends. Only if it knows that will LLVM move a later load out of a loop.
  Value* synchronize(llvm::Type* result, llvm::Intrinsic::ID intrinsic, llvm::ArrayRef<Value*> args) {
    llvm::CallInst* call = ir_.CreateIntrinsic(result, intrinsic, args);
    call->addFnAttr(llvm::Attribute::WillReturn);
    return call;
  }

  void emit_barrier() override {
    synchronize(ir_.getVoidTy(), llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all, {ir_.getInt32(0)});
  }

  bool emit_async(const Stmt& stmt) override {
    const auto copy = stmt.as<Store>() != nullptr ? as_async_copy(*stmt.as<Store>()) : std::nullopt;
    if (copy) {
      emit_copy(*copy);
    } else if (stmt.as<Commit>() != nullptr) {
      synchronize(ir_.getVoidTy(), llvm::Intrinsic::nvvm_cp_async_commit_group, {});
    } else if (const auto* await = stmt.as<Await>()) {
      synchronize(ir_.getVoidTy(), llvm::Intrinsic::nvvm_cp_async_wait_group,
                  {ir_.getInt32(await->in_flight)});
    } else {
      return false;
    }
    return true;
  }

  /// Only a copy of 16 bytes may bypass the first cache.
  void emit_copy(const AsyncCopy& copy) {
    std::vector<Value*> args{address_of(copy.target), address_of(copy.source)};
    const bool is_guarded = copy.is_inside.as_int() != 1;
    if (is_guarded)
      args.push_back(ir_.CreateSelect(emit(copy.is_inside), ir_.getInt32(copy.bytes), ir_.getInt32(0)));
    const std::string name = fmt::format("llvm.nvvm.cp.async.{}.shared.global.{}{}",
                                         copy.bytes == 16 ? "cg" : "ca", copy.bytes, is_guarded ? ".s" : "");
    synchronize(ir_.getVoidTy(), llvm::Intrinsic::lookupIntrinsicID(name), args);
  }

  Value* shuffle_word(Value* word, int lane_bits) override {
    Value* all_lanes = ir_.getInt32(UINT32_MAX);
    Value* last_lane = ir_.getInt32(target_.warp_size - 1);
    return synchronize(ir_.getInt32Ty(), llvm::Intrinsic::nvvm_shfl_sync_bfly_i32,
                       {all_lanes, word, ir_.getInt32(lane_bits), last_lane});
  }

  llvm::Intrinsic::ID flushed_exp2_intrinsic() const override { return llvm::Intrinsic::nvvm_ex2_approx_ftz; }

  std::string math_function(std::string_view name, DType dtype) const override {
    return fmt::format("__nv_{}{}", name, dtype == DType::f32 ? "f" : "");
  }

  llvm::SyncScope::ID atomic_scope() override { return ir_.getContext().getOrInsertSyncScopeID("device"); }
};

}  // namespace

void emit_nvptx_kernel(const DeviceKernel& kernel, const Target& target, llvm::Module& module) {
  NvptxEmitter(kernel, target, module).emit_kernel();
}

}  // namespace heddle::codegen
