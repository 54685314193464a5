#pragma once

#include "codegen/llvm/emitter.h"
#include "support/target.h"
#include "tir/device_kernel.h"

namespace heddle::codegen {

/// Emits the code of one thread. A vendor adds its own instructions.
class GpuEmitter : public Emitter {
 public:
  void emit_kernel();

 protected:
  GpuEmitter(const tir::DeviceKernel& kernel, const Target& target, llvm::Module& module);

  virtual void describe_launch(llvm::Function& function) = 0;
  /// What reads the index of the block, and of the thread.
  virtual std::pair<llvm::Intrinsic::ID, llvm::Intrinsic::ID> index_intrinsics() const = 0;
  virtual llvm::Intrinsic::ID flushed_exp2_intrinsic() const = 0;
  virtual llvm::Value* shuffle_word(llvm::Value* word, int lane_bits) = 0;
  virtual std::string math_function(std::string_view name, DType dtype) const = 0;

  const tir::DeviceKernel& kernel_;
  const Target& target_;
  llvm::Value* thread_ = nullptr;  ///< An i32.

 private:
  void emit_parallel(const tir::For& loop) override;
  void emit_allocation(const tir::Allocate& allocate) override;
  void emit_warp_call(const tir::WarpCall& call) override;
  void emit_atomic(const tir::Atomic& atomic) override;
  void report_bad_index(llvm::Value* index, llvm::Value* extent) override;
  llvm::Align alignment_of(const tir::Expr& access) const override;
  llvm::IntegerType* counter_type(const tir::For& loop) override;
  llvm::Value* emit_operation(const tir::Expr& expr, llvm::ArrayRef<llvm::Value*> operands) override;

  void bind_parameters();
  llvm::Value* bind_index(const tir::Var& var, llvm::Intrinsic::ID intrinsic, int64_t count);
  llvm::Value* shared_memory();
  llvm::Value* private_memory(const tir::Buffer& buffer);
  bool is_narrow_index_math(const tir::Expr& expr) const;
  llvm::Value* shuffle(llvm::Value* value, int lane_bits);
  llvm::Value* call_math_library(std::string_view name, DType dtype, llvm::ArrayRef<llvm::Value*> operands);

  llvm::Function* function_;
  llvm::GlobalVariable* shared_ = nullptr;
  llvm::Value* bad_index_ = nullptr;
};

}  // namespace heddle::codegen
