#include "codegen/cuda/use_counts.h"

#include "support/containers.h"

namespace heddle::codegen {

using namespace tir;

void UseCounts::add(const Stmt& stmt) {
  if (const auto* store = stmt.as<Store>()) {
    for (const auto& [target, value] : store->assignments) {
      add_target(target);
      add_value(value);
    }
  } else if (const auto* atomic = stmt.as<Atomic>()) {
    add_target(atomic->target);
    add_value(atomic->value);
    if (atomic->result) add_target(*atomic->result);
  } else if (const auto* call = stmt.as<WarpCall>()) {
    for (const Expr& element : concatenate(call->results, call->operands)) add_target(element);
  } else if (const auto* branch = stmt.as<If>()) {
    add_value(branch->condition);
  } else if (const auto* loop = stmt.as<For>()) {
    add_value(loop->extent);
  }
}

bool UseCounts::is_shared(const Expr& expr) const {
  const auto found = counts_.find(expr);
  return found != counts_.end() && found->second > 1;
}

void UseCounts::add_value(const Expr& expr) {
  if (++counts_[expr] > 1) return;
  for (const Expr& operand : expr->operands) add_value(operand);
}

}  // namespace heddle::codegen
