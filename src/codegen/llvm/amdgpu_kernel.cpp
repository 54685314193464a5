#include <llvm/IR/IntrinsicsAMDGPU.h>

#include "codegen/llvm/gpu_emitter.h"
#include "codegen/llvm/gpu_kernel.h"
#include "codegen/llvm/packed_math.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using llvm::Value;
using namespace tir;

namespace {

class AmdgpuEmitter final : public GpuEmitter {
 public:
  AmdgpuEmitter(const DeviceKernel& kernel, const Target& target, llvm::Module& module)
      : GpuEmitter(kernel, target, module) {
    walk(kernel.func.body,
         [&](const Stmt& stmt) { is_bound_by_arithmetic_ |= stmt.as<WarpCall>() != nullptr; });
  }

 private:
  bool emit_together(const Stmt& first, const Stmt& second) override {
    if (!is_bound_by_arithmetic_ || !are_packable(first, second)) return false;
    const Assignment& low = first.as<Store>()->assignments[0];
    const Assignment& high = second.as<Store>()->assignments[0];
    const auto values = emit_packed(ir_, low.value, high.value, [&](const Expr& part) { return emit(part); });
    store(low.target, address_of(low.target), values[0]);
    store(high.target, address_of(high.target), values[1]);
    return true;
  }

  void describe_launch(llvm::Function& function) override {
    function.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
    function.setVisibility(llvm::GlobalValue::ProtectedVisibility);
    function.addFnAttr("amdgpu-flat-work-group-size", fmt::format("{0},{0}", kernel_.threads));
    function.addFnAttr("uniform-work-group-size", "true");
    function.addFnAttr("target-cpu", target_.cpu);
  }

  std::pair<llvm::Intrinsic::ID, llvm::Intrinsic::ID> index_intrinsics() const override {
    return {llvm::Intrinsic::amdgcn_workgroup_id_x, llvm::Intrinsic::amdgcn_workitem_id_x};
  }

  /// The instruction only waits. The fences make writes visible.
  void emit_barrier() override {
    const llvm::SyncScope::ID workgroup = ir_.getContext().getOrInsertSyncScopeID("workgroup");
    ir_.CreateFence(llvm::AtomicOrdering::Release, workgroup);
    ir_.CreateIntrinsic(ir_.getVoidTy(), llvm::Intrinsic::amdgcn_s_barrier, {});
    ir_.CreateFence(llvm::AtomicOrdering::Acquire, workgroup);
  }

  Value* shuffle_word(Value* word, int lane_bits) override {
    Value* source_lane = ir_.CreateXor(ir_.CreateAnd(thread_, target_.warp_size - 1), lane_bits);
    Value* source_byte = ir_.CreateShl(source_lane, 2);
    return ir_.CreateIntrinsic(ir_.getInt32Ty(), llvm::Intrinsic::amdgcn_ds_bpermute, {source_byte, word});
  }

  llvm::Intrinsic::ID flushed_exp2_intrinsic() const override { return llvm::Intrinsic::amdgcn_exp2; }

  std::string math_function(std::string_view name, DType dtype) const override {
    return fmt::format("__ocml_{}_{}", name, name_of(dtype));
  }

  llvm::SyncScope::ID atomic_scope() override { return ir_.getContext().getOrInsertSyncScopeID("agent"); }

  void annotate(llvm::AtomicRMWInst& update) override {
    // Buffers are in the card's own memory, where float atomics need no compare-and-swap loop.
    update.setMetadata("amdgpu.no.fine.grained.memory", llvm::MDNode::get(ir_.getContext(), {}));
  }

  bool is_bound_by_arithmetic_ = false;  ///< As a kernel with matrix instructions is.
};

}  // namespace

void emit_amdgpu_kernel(const DeviceKernel& kernel, const Target& target, llvm::Module& module) {
  AmdgpuEmitter(kernel, target, module).emit_kernel();
}

}  // namespace heddle::codegen
