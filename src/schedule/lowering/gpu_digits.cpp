// Loops over digits of the thread's index. Every thread runs such a loop once, for its own digit.

#include <algorithm>
#include <utility>

#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/procedures.h"
#include "schedule/warps.h"
#include "support/containers.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

class Gatherer {
 public:
  Gatherer(const Func& launch, const Axis& thread) : thread_(thread), visible_(visible_buffers(launch)) {}

  void gather(Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::thread_x) return;
    if (digits_.empty() && !has_loop({stmt}, is_digit_loop)) return;
    if (needs_barriers(stmt)) return descend(stmt, &Gatherer::gather);
    guard_writes(stmt);
    Body body;
    body.push_back(std::move(stmt));
    stmt = For{
        .var = thread_.var, .extent = thread_.extent, .kind = LoopKind::thread_x, .body = std::move(body)};
  }

 private:
  void descend(Stmt& stmt, void (Gatherer::*visit)(Stmt&)) {
    const auto* loop = stmt.as<For>();
    const bool is_digit = loop != nullptr && is_digit_loop(*loop);
    if (is_digit) digits_.push_back(loop);
    for (Body* inner : bodies_of(stmt)) {
      for (Stmt& one : *inner) (this->*visit)(one);
    }
    if (is_digit) digits_.pop_back();
  }

  bool is_visible(const Expr& access) const { return contains(visible_, access->buffer); }

  /// Whether one statement inside may touch what another has written in a different thread.
  bool needs_barriers(const Stmt& stmt) const {
    std::vector<Buffer> written;
    std::vector<Buffer> read_by_others;
    int writers = 0;
    const Body body{stmt};
    walk(body, [&](const Stmt& one) {
      std::vector<Expr> targets = targets_of(one);
      std::erase_if(targets, [&](const Expr& target) { return !is_visible(target); });
      for (const Expr& target : targets) written.push_back(target->buffer);
      for (const Expr& read : targets.empty() ? reads_of(one) : std::vector<Expr>{})
        read_by_others.push_back(read->buffer);
      writers += targets.empty() ? 0 : 1;
    });
    return has_loop(body, [](const For& loop) { return loop.kind == LoopKind::thread_x; }) || writers > 1 ||
           std::ranges::find_first_of(written, read_by_others) != written.end();
  }

  /// Threads that agree in the digits around a statement all run it. What others can see, the first writes.
  void guard_writes(Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const bool is_vector = loop != nullptr && loop->kind == LoopKind::vectorized;
    if (!is_vector && !bodies_of(stmt).empty()) return descend(stmt, &Gatherer::guard_writes);
    std::vector<Expr> targets;
    walk(Body{stmt}, [&](const Stmt& one) { targets = concatenate(targets, targets_of(one)); });
    const auto seen = std::ranges::find_if(targets, [&](const Expr& target) { return is_visible(target); });
    const Expr is_first = is_first_with_its_digits();
    if (seen == targets.end() || is_first.as_int() == 1) return;
    for (const Expr& target : targets) {
      if (!is_visible(target))
        Refusal("write {} and {} together", target->buffer.name(), (*seen)->buffer.name())(
            "several threads need a copy of the first, and share the second; use cache_write first");
    }
    stmt = If{is_first, {stmt}};
  }

  Expr is_first_with_its_digits() const {
    std::vector<const For*> digits = digits_;
    std::ranges::sort(digits, {}, &For::digit_stride);
    Expr is_first = boolean(true);
    int64_t covered = 1;
    for (const For* digit : digits) {
      if (digit->digit_stride > covered)
        is_first = is_first && floor_mod(thread_.var, digit->digit_stride) < covered;
      covered = digit_period(*digit);
    }
    return covered < thread_.extent.int_value() ? is_first && thread_.var < covered : is_first;
  }

  const Axis& thread_;
  const std::vector<Buffer> visible_;
  std::vector<const For*> digits_;  ///< The loops around the statement at hand.
};

}  // namespace

void gather_digit_loops(Func& launch, const Axis& thread) {
  Gatherer gatherer(launch, thread);
  for (Stmt& stmt : launch.body) gatherer.gather(stmt);
}

Substitution digit_values(const Body& body, const Expr& thread) {
  Substitution values;
  walk(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop != nullptr && is_digit_loop(*loop))
      values[loop->var] = floor_mod(floor_div(thread, loop->digit_stride), loop->extent);
  });
  return values;
}

}  // namespace heddle::schedule
