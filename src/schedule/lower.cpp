#include "schedule/lower.h"

#include "schedule/lowering/passes.h"
#include "schedule/lowering/procedures.h"
#include "tir/rewrite.h"
#include "tir/verifier.h"

namespace heddle::schedule {

tir::Func lower(tir::Func func) {
  if (is_hand_written(func)) {
    prepare_procedure(func);
    map_to_cpu_threads(func);
  }
  walk(func.body, [](tir::Stmt& stmt) {
    if (auto* loop = stmt.as<tir::For>(); loop != nullptr && loop->kind >= tir::LoopKind::blocks)
      loop->kind = tir::LoopKind::serial;
  });
  remove_blocks(func);
  simplify_statements(func);
  hoist_guards(func);
  place_temporaries(func);
  guard_empty_axes(func);
  partition_loops(func);
  flatten_buffers(func);
  simplify_statements(func);
  unroll_loops(func);
  simplify_statements(func);
  vectorize_loops(func);
  skip_idle_sums(func);
  tir::verify(func);
  return func;
}

}  // namespace heddle::schedule
