#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "tir/analyzer.h"

namespace heddle::codegen {

/// Emits lowered statements into one LLVM function. A back end adds threads, storage and error reporting.
class Emitter {
 public:
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

 protected:
  struct Memory {
    llvm::Value* address = nullptr;
    bool is_private = false;   ///< No other thread sees it, so a masked store may rewrite the inactive lanes.
    bool is_constant = false;  ///< Nothing writes it while the kernel runs.
  };

  explicit Emitter(llvm::Function* function);

  virtual void emit_parallel(const tir::For& loop) = 0;
  virtual void emit_allocation(const tir::Allocate& allocate) = 0;
  virtual void report_bad_index(llvm::Value* index, llvm::Value* extent) = 0;

  // What GPUs do differently.
  virtual void emit_barrier();
  virtual void emit_warp_call(const tir::WarpCall& call);
  /// Returns false for any statement but an asynchronous copy, a commit or a wait that the target has.
  virtual bool emit_async(const tir::Stmt& /*stmt*/) { return false; }
  /// Returns false unless the target does the two statements at once.
  virtual bool emit_together(const tir::Stmt& /*first*/, const tir::Stmt& /*second*/) { return false; }
  virtual void emit_atomic(const tir::Atomic& atomic);
  /// Which threads an atomic is atomic among.
  virtual llvm::SyncScope::ID atomic_scope();
  virtual void annotate(llvm::AtomicRMWInst& /*update*/) {}
  /// Emits an operation that needs only the values of its operands.
  virtual llvm::Value* emit_operation(const tir::Expr& expr, llvm::ArrayRef<llvm::Value*> operands);
  virtual llvm::Align alignment_of(const tir::Expr& access) const;
  virtual llvm::IntegerType* counter_type(const tir::For& loop);

  void emit(const tir::Body& body);
  llvm::Value* emit(const tir::Expr& expr);
  void emit_serial(const tir::For& loop);
  /// Emits `if (condition) then_part() else else_part()`, and merges the values that they return, if any.
  llvm::Value* emit_branch(llvm::Value* condition, llvm::function_ref<llvm::Value*()> then_part,
                           llvm::function_ref<llvm::Value*()> else_part);
  llvm::Type* stored_type(const tir::Expr& access);
  llvm::Value* address_of(const tir::Expr& access);
  void store(const tir::Expr& access, llvm::Value* address, llvm::Value* value);

  llvm::IRBuilder<> ir_;
  std::unordered_map<tir::Var, llvm::Value*> vars_;
  std::unordered_map<tir::Buffer, Memory> buffers_;
  tir::Analyzer known_;

 private:
  void emit(const tir::Store& store);
  void emit(const tir::If& branch);
  llvm::Value* emit_swap_loop(const tir::Atomic& atomic, llvm::Value* address, llvm::Align alignment);
  llvm::Value* emit_afresh(const tir::Expr& expr);
  llvm::Value* emit_choice(const tir::Expr& choice);
  llvm::Value* emit_checked_index(const tir::Expr& check);
  /// Emits `part` with only the lanes in `condition` active. `skipped` is its value when none is.
  llvm::Value* emit_masked(llvm::Value* condition, llvm::Value* skipped,
                           llvm::function_ref<llvm::Value*()> part);

  bool is_within_buffer(const tir::Expr& access) const;
  /// Null if the lanes lie too far apart, or at distances that are not known.
  llvm::Value* load_by_shuffling(const tir::Expr& access);
  llvm::Value* load(const tir::Expr& access);

  llvm::Value* mask_ = nullptr;  ///< The active lanes, or null for all.
  /// Values that are valid here, until the next store.
  std::unordered_map<tir::Expr, llvm::Value*> emitted_;
};

}  // namespace heddle::codegen
