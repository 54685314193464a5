#include "schedule/lowering/procedures.h"

#include <utility>

#include "schedule/lowering/passes.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/barriers.h"
#include "tir/extents.h"
#include "tir/printer.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

bool has_only_loops_and_blocks(const Body& body) {
  bool only = true;
  walk(body, [&](const Stmt& stmt) {
    only &= stmt.as<For>() != nullptr || stmt.as<Block>() != nullptr || stmt.as<Prefetch>() != nullptr;
  });
  return only;
}

void parallelize_spatial_loops(Stmt& nest) {
  std::vector<For*> loops;
  Stmt* inside = &nest;
  while (inside->as<For>() != nullptr && inside->as<For>()->body.size() == 1)
    inside = loops.emplace_back(inside->as<For>())->body.data();
  const auto* block = inside->as<Block>();
  if (block == nullptr) return;
  for (For* loop : loops) {
    const auto iter = std::ranges::find(block->iters, loop->var, &Iter::binding);
    if (loop->kind != LoopKind::serial || iter == block->iters.end() || iter->kind != IterKind::spatial)
      break;
    loop->kind = LoopKind::parallel;
  }
}

Body without_blocks(Body body) {
  Body result;
  for (Stmt& stmt : body) {
    Func nest{.body = {std::move(stmt)}};
    if (has_only_loops_and_blocks(nest.body)) {
      remove_blocks(nest);
    } else {
      for (Body* inner : bodies_of(nest.body[0])) *inner = without_blocks(std::move(*inner));
    }
    std::ranges::move(nest.body, std::back_inserter(result));
  }
  return result;
}

/// A vector holds one store, under a guard at most, to places that do not come from data.
bool can_vectorize(const Body& body) {
  if (body.size() != 1) return false;
  const auto* guard = body[0].as<If>();
  const Body& guarded = guard != nullptr && guard->else_body.empty() ? guard->then_body : body;
  const auto is_affine = [](const Expr& target) { return loads_in(target).size() == 1; };
  return guarded.size() == 1 && guarded[0].as<Store>() != nullptr &&
         std::ranges::all_of(targets_of(guarded[0]), is_affine);
}

/// Threads each work out the extent of the loop that they share, so it must be safe from their own stores.
void save_changing_extents(Body& body) {
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) save_changing_extents(*inner);
    auto* loop = stmt.as<For>();
    if (loop == nullptr || !is_concurrent(*loop)) continue;
    const std::vector<Buffer> read =
        map_to_vector(loads_in(loop->extent), [](const Expr& load) { return load->buffer; });
    bool changes = false;
    walk(loop->body, [&](const Stmt& inner) {
      for (const Expr& target : targets_of(inner)) changes |= contains(read, target->buffer);
    });
    if (!changes) continue;
    const Buffer saved(loop->var->name + "_extent", DType::i64, {1});
    const Store save{{{saved(0), std::exchange(loop->extent, saved(0))}}};
    stmt = Allocate{saved, {save, std::move(stmt)}};
  }
}

/// How many statements run at most, with a guess for loops whose length comes from data.
double most_steps(const Body& body, const Analyzer& known) {
  constexpr int64_t unknown_trips = 1024;
  double steps = 0;
  for (Stmt stmt : body) {
    Analyzer inside = known;
    int64_t trips = 1;
    if (const auto* loop = stmt.as<For>()) {
      inside.bind(loop->var, loop->extent);
      trips = loop->extent->reads_data ? unknown_trips : known.bounds(loop->extent).max;
    }
    steps += 1;
    for (const Body* inner : bodies_of(stmt))
      steps += static_cast<double>(trips) * most_steps(*inner, inside);
  }
  return steps;
}

/// Has each iteration of a parallel loop take a run of the original's.
void deal_into_runs(For& loop, int64_t runs) {
  const Var run = make_var(loop.var->name + "_run");
  const Expr start = floor_div(run * loop.extent, runs);
  const Axis step{make_var(loop.var->name), floor_div((run + 1) * loop.extent, runs) - start};
  substitute(loop.body, {{loop.var, start + step.var}});
  loop = For{run, runs, LoopKind::parallel, false, nest_in_loops({&step, 1}, std::move(loop.body))};
}

/// Keeps the outer loops of a nest parallel until they give enough tasks to balance the threads.
void form_tasks(For& loop, int64_t wanted, const Analyzer& known) {
  const Interval trips = known.bounds(loop.extent);
  For* inner = loop.body.size() == 1 ? loop.body[0].as<For>() : nullptr;
  loop.kind = LoopKind::parallel;
  if (trips.max < wanted && inner != nullptr && has_independent_iterations(*inner) &&
      !uses(inner->extent, loop.var) && trips.min >= 0) {
    form_tasks(*inner, wanted / std::max<int64_t>(trips.min, 1), known);
    return;
  }
  serialize_loops(loop.body);
  if (trips.max > wanted || trips.min < 0) deal_into_runs(loop, wanted);
}

void share_among_threads(Body& body, const Analyzer& known) {
  constexpr double steps_per_hand_off = 8192;
  constexpr int64_t enough_tasks = 256;
  for (Stmt& stmt : body) {
    auto* loop = stmt.as<For>();
    if (loop != nullptr && has_independent_iterations(*loop) && loop->extent.as_int() != 1 &&
        most_steps({stmt}, known) >= steps_per_hand_off) {
      form_tasks(*loop, enough_tasks, known);
      continue;
    }
    Analyzer inside = known;
    if (loop != nullptr) inside.bind(loop->var, loop->extent);
    if (loop != nullptr && is_concurrent(*loop)) loop->kind = LoopKind::serial;
    for (Body* inner : bodies_of(stmt)) share_among_threads(*inner, inside);
  }
}

}  // namespace

bool is_hand_written(const Func& func) { return !has_only_loops_and_blocks(func.body); }

void spell_out_blocks(Func& func) {
  std::ranges::for_each(func.body, parallelize_spatial_loops);
  func.body = without_blocks(std::move(func.body));
}

void prepare_procedure(Func& func) {
  spell_out_blocks(func);
  if (has_loop(func.body,
               [](const For& loop) { return loop.kind == LoopKind::parallel && has_barrier(loop); }))
    func = split_at_barriers(std::move(func));
  walk(func.body, [](Stmt& stmt) {
    auto* loop = stmt.as<For>();
    if (loop == nullptr) return;
    loop->partitioned = false;
    // Only the checks of a schedule make these safe.
    loop->instruction.clear();
    if (loop->kind == LoopKind::thread_digit) loop->kind = LoopKind::serial;
    if (loop->kind == LoopKind::vectorized && !can_vectorize(loop->body)) loop->kind = LoopKind::serial;
  });
  save_changing_extents(func.body);
  privatize_temporaries(func);
}

void fix_allocation_sizes(Body& body, const Analyzer& known) {
  for (Stmt& stmt : body) {
    Analyzer inside = known;
    if (const auto* loop = stmt.as<For>()) inside.bind(loop->var, loop->extent);
    if (auto* allocate = stmt.as<Allocate>()) {
      const Buffer old = allocate->buffer;
      const Shape largest = map_to_vector(old.shape(), [&](const Expr& extent) {
        const int64_t most = known.bounds(extent).max;
        if (most >= INT64_MAX - 1)
          fail("the size of {} needs a bound, and {} has none", old.name(), to_text(extent));
        return Expr(std::max<int64_t>(most, 1));
      });
      most_bytes(old.dtype(), largest);
      allocate->buffer = Buffer(old.name(), old.dtype(), largest);
      rewrite_accesses(allocate->body, old, allocate->buffer);
    }
    for (Body* inner : bodies_of(stmt)) fix_allocation_sizes(*inner, inside);
  }
}

void map_to_cpu_threads(Func& func) {
  for (const Buffer& buffer : std::exchange(func.temporaries, {}))
    func.body = {Allocate{buffer, std::move(func.body)}};
  func = split_at_barriers(std::move(func));
  fix_allocation_sizes(func.body, {});
  share_among_threads(func.body, {});
}

bool has_loop(const Body& body, const LoopTest& test) {
  bool found = false;
  walk(body, [&](const Stmt& stmt) { found |= stmt.as<For>() != nullptr && test(*stmt.as<For>()); });
  return found;
}

std::vector<Axis> peel_loops(Body& body, const LoopTest& test) {
  std::vector<Axis> axes;
  while (body.size() == 1 && body[0].as<For>() != nullptr) {
    For& loop = *body[0].as<For>();
    const bool comes_from_data = !loads_in(loop.extent).empty();
    if (!test(loop) || uses_any(loop.extent, vars_of(axes)) || (comes_from_data && !axes.empty())) break;
    axes.push_back({loop.var, loop.extent});
    body = Body(std::move(loop.body));
    if (comes_from_data) break;
  }
  return axes;
}

void serialize_loops(Body& body) {
  walk(body, [](Stmt& stmt) {
    auto* loop = stmt.as<For>();
    if (loop != nullptr && is_concurrent(*loop)) loop->kind = LoopKind::serial;
  });
}

}  // namespace heddle::schedule
