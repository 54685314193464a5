#pragma once

#include <unordered_map>

#include "tir/stmt.h"

namespace heddle::codegen {

/// How many statements and distinct expressions use each expression.
class UseCounts {
 public:
  /// Leaves out the statements inside it.
  void add(const tir::Stmt& stmt);

  bool is_used(const tir::Expr& expr) const { return counts_.contains(expr); }
  bool is_shared(const tir::Expr& expr) const;

 private:
  void add_value(const tir::Expr& expr);
  /// The element that a statement writes is not a value, but its index is.
  void add_target(const tir::Expr& target) { add_value(target->operands[0]); }

  std::unordered_map<tir::Expr, int> counts_;
};

}  // namespace heddle::codegen
