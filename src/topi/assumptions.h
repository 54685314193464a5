#pragma once

#include <functional>

#include "tir/expr.h"

namespace heddle::topi {

/// False only if a condition on extents never holds. If the ranges leave it open, the operator goes on as if
/// it held, and this thread's `Assumptions` are told.
bool may_hold(const tir::Expr& condition);

/// While it lives, it hears of each condition that operators on this thread rely on but cannot prove. The
/// innermost one hears alone.
class Assumptions {
 public:
  using Listener = std::function<void(const tir::Expr& condition)>;

  explicit Assumptions(Listener listener);
  Assumptions(const Assumptions&) = delete;
  Assumptions& operator=(const Assumptions&) = delete;
  ~Assumptions();

 private:
  Listener listener_;
  const Listener* outer_;
};

}  // namespace heddle::topi
