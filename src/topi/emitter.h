#pragma once

#include "topi/tensor.h"

namespace heddle::topi {

/// The graph that an operator with several steps adds its nodes to. The tensors that it gives are
/// placeholders for their results.
class Emitter {
 public:
  virtual ~Emitter() = default;

  /// Makes `tensor` a node of its own, which can be folded, shared or fused apart from the other steps.
  virtual Tensor emit(const std::string& op, const Tensor& tensor) = 0;
  /// Adds a node that runs hand-written loops. `inputs` line up with the procedure's and have their types;
  /// those that have a definition are emitted first.
  virtual std::vector<Tensor> emit(const tir::Func& procedure, const std::vector<Tensor>& inputs) = 0;
  /// A size that depends on data: the one integer in `count`, which is at least 0 and at most `most`.
  virtual Expr measure(const Tensor& count, const Expr& most) = 0;
  /// Fails with `message` unless a condition on extents holds: now if it never does, and else in the run.
  virtual void require(const Expr& condition, const std::string& message) = 0;
};

}  // namespace heddle::topi
