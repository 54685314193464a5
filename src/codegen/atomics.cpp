#include "codegen/atomics.h"

#include <array>

#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

namespace {

Store as_store(const Atomic& atomic) {
  Store store{{{atomic.target, updated_value(atomic.op, atomic.target, atomic.value)}}};
  if (atomic.result) store.assignments.push_back({*atomic.result, atomic.target});
  return store;
}

void relax(Body& body, bool is_concurrent, const std::vector<Buffer>& own) {
  for (Stmt& stmt : body) {
    if (const auto* atomic = stmt.as<Atomic>()) {
      if (!is_concurrent || contains(own, atomic->target->buffer)) stmt = as_store(*atomic);
    } else if (auto* loop = stmt.as<For>(); loop != nullptr && loop->kind == LoopKind::parallel) {
      relax(loop->body, true, {});
    } else if (auto* allocate = stmt.as<Allocate>(); allocate != nullptr && !allocate->shared_offset) {
      relax(allocate->body, is_concurrent, concatenate(own, {allocate->buffer}));
    } else {
      for (Body* inner : bodies_of(stmt)) relax(*inner, is_concurrent, own);
    }
  }
}

}  // namespace

Expr updated_value(AtomicOp op, const Expr& old, const Expr& value) {
  constexpr std::array operations{Op::add, Op::min, Op::max, Op::bit_and, Op::bit_or, Op::bit_xor};
  return op == AtomicOp::exchange ? value : apply(operations.at(static_cast<size_t>(op)), {old, value});
}

void relax_uncontended_atomics(Func& lowered, bool is_device_code) {
  relax(lowered.body, is_device_code, {});
}

}  // namespace heddle::codegen
