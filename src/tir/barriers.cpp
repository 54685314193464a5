#include "tir/barriers.h"

#include <algorithm>

#include "support/containers.h"
#include "support/error.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// Moves one loop inwards, past every statement that holds a barrier.
class Splitter {
 public:
  explicit Splitter(const For& loop) : loop_{.var = loop.var, .extent = loop.extent, .kind = loop.kind} {}

  Body split(Body body) {
    Body result;
    bool is_open = false;
    for (Stmt& stmt : body) {
      if (has_barrier(stmt)) {
        result.push_back(split(std::move(stmt)));
        is_open = false;
        continue;
      }
      if (!std::exchange(is_open, true)) result.emplace_back(loop_);
      std::get<For>(result.back()).body.push_back(std::move(stmt));
    }
    return result;
  }

 private:
  Stmt split(Stmt stmt) {
    if (const auto* loop = stmt.as<For>()) require_uniform(loop->extent);
    if (const auto* branch = stmt.as<If>()) require_uniform(branch->condition);
    if (auto* allocate = stmt.as<Allocate>()) widen(*allocate);
    for (Body* inner : bodies_of(stmt)) *inner = split(std::move(*inner));
    return stmt;
  }

  void widen(Allocate& allocate) const {
    const Buffer& own = allocate.buffer;
    std::ranges::for_each(own.shape(), [&](const Expr& extent) { require_uniform(extent); });
    const Buffer wide(own.name(), own.dtype(), concatenate({max(loop_.extent, 0)}, own.shape()));
    rewrite_accesses(allocate.body, own, [&](const Indices& i) { return wide(concatenate({loop_.var}, i)); });
    allocate.buffer = wide;
  }

  void require_uniform(const Expr& expr) const {
    if (uses(expr, loop_.var)) {
      fail("every iteration of loop {} must reach a barrier, but whether it does depends on {}",
           loop_.var->name, to_text(expr));
    }
  }

  For loop_;
};

/// Inner loops go first, and leave their barriers for the outer ones.
Body split_loops(Body body) {
  Body result;
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) *inner = split_loops(std::move(*inner));
    auto* loop = stmt.as<For>();
    if (loop != nullptr && meets_at_barriers(loop->kind) && has_barrier(stmt)) {
      if (!loads_in(loop->extent).empty())
        fail("loop {} holds a barrier, so its extent cannot come from data", loop->var->name);
      std::ranges::move(Splitter(*loop).split(std::move(loop->body)), std::back_inserter(result));
    } else {
      result.push_back(std::move(stmt));
    }
  }
  return result;
}

void erase_barriers(Body& body) {
  std::erase_if(body, [](const Stmt& stmt) { return stmt.as<Barrier>() != nullptr; });
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) erase_barriers(*inner);
  }
}

}  // namespace

bool has_barrier(const Stmt& stmt) {
  const auto holds_one = [](const Body& body) { return std::ranges::any_of(body, has_barrier); };
  if (const auto* loop = stmt.as<For>()) return loop->kind != LoopKind::blocks && holds_one(loop->body);
  if (const auto* allocate = stmt.as<Allocate>()) return holds_one(allocate->body);
  if (const auto* branch = stmt.as<If>()) return holds_one(branch->then_body) || holds_one(branch->else_body);
  return stmt.as<Barrier>() != nullptr;
}

Func split_at_barriers(Func func) {
  func.body = split_loops(std::move(func.body));
  erase_barriers(func.body);
  return func;
}

}  // namespace heddle::tir
