#include "topi/assumptions.h"

#include <utility>

#include "tir/analyzer.h"

namespace heddle::topi {
namespace {

thread_local const Assumptions::Listener* innermost = nullptr;

}  // namespace

bool may_hold(const tir::Expr& condition) {
  const tir::Expr simplest = simplify(condition);
  if (const auto known = simplest.as_int()) return *known != 0;
  if (innermost != nullptr) (*innermost)(simplest);
  return true;
}

Assumptions::Assumptions(Listener listener)
    : listener_(std::move(listener)), outer_(std::exchange(innermost, &listener_)) {}

Assumptions::~Assumptions() { innermost = outer_; }

}  // namespace heddle::topi
