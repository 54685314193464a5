// Software pipelining. With three stages, and for a window that copies can fill in the background:
//
//   fill(0, window[0]); commit; fill(1, window[1]); commit
//   for k in n {
//     await 1; barrier
//     fill(k + 2, window[(k + 2) % 3]); commit
//     use(window[k % 3])
//   }
//
// Any other is loaded into registers before `use` and stored after it, one iteration ahead. Either way the
// one barrier says both that this iteration's window is full, and that the last one's may be filled again.

#include <algorithm>
#include <utility>

#include "schedule/lowering/gpu_accesses.h"
#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/passes.h"
#include "schedule/lowering/procedures.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// Of one load, in each thread.
constexpr int64_t most_held_elements = 256;

/// The statements that write `buffer`, in the loops and branches that are around them.
Body writes_to(const Buffer& buffer, Body body) {
  Body kept;
  for (Stmt& stmt : body) {
    bool writes =
        std::ranges::any_of(targets_of(stmt), [&](const Expr& target) { return target->buffer == buffer; });
    for (Body* inner : bodies_of(stmt)) writes |= !(*inner = writes_to(buffer, std::move(*inner))).empty();
    if (!writes) continue;
    const auto* loop = stmt.as<For>();
    if (stmt.as<Allocate>() != nullptr || (loop != nullptr && loop->kind == LoopKind::thread_x)) {
      kept = concatenate(kept, *bodies_of(stmt)[0]);
    } else {
      kept.push_back(std::move(stmt));
    }
  }
  return kept;
}

void erase_writes(const Buffer& buffer, Body& body) {
  std::erase_if(body, [&](const Stmt& stmt) {
    return stmt.as<Store>() != nullptr && stmt.as<Store>()->assignments[0].target->buffer == buffer;
  });
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) erase_writes(buffer, *inner);
  }
}

/// What one thread does to fill a window: a single store, inside loops and branches.
struct Fill {
  Body body;

  Store& store() { return *path().back()->as<Store>(); }
  Assignment& assignment() { return store().assignments[0]; }

  /// From the outermost statement to the store.
  std::vector<Stmt*> path() {
    std::vector<Stmt*> statements;
    walk(body, [&](Stmt& stmt) { statements.push_back(&stmt); });
    return statements;
  }

  /// Whether it is such a store, and depends on nothing but `inputs`.
  bool can_run_ahead(const std::vector<Buffer>& inputs) {
    const std::vector<Stmt*> statements = path();
    const auto is_leaf = [](Stmt* stmt) { return bodies_of(*stmt).empty(); };
    if (std::ranges::count_if(statements, is_leaf) != 1 || statements.back()->as<Store>() == nullptr ||
        store().assignments.size() != 1)
      return false;
    Fill reader = *this;
    reader.assignment().target =
        flatten_indices(assignment().target->operands, assignment().target->buffer.shape());
    bool reads_only_inputs = true;
    for_each_expr(reader.body, [&](const Expr& expr) {
      visit(expr, [&](const Expr& part) {
        reads_only_inputs &=
            part->op == Op::load ? contains(inputs, part->buffer) : part->op != Op::shuffle_xor;
      });
    });
    return reads_only_inputs;
  }
};

/// `access`, `by` elements further on in memory.
Expr advanced(const Expr& access, const Expr& by) {
  Indices indices = access->operands;
  if (!indices.empty()) indices.back() = indices.back() + by;
  return access->buffer(indices);
}

/// Whether its address may be computed even where it is not read.
bool has_plain_indices(const Expr& load) {
  bool is_plain = true;
  visit(load, [&](const Expr& part) {
    is_plain &= part == load || (part->op != Op::load && part->op != Op::checked_index);
  });
  return is_plain;
}

/// The fill as asynchronous copies, if it only moves aligned runs of memory, or zeros in their place.
std::optional<Fill> as_async_copies(Fill fill, const Target& target) {
  const Expr destination = fill.assignment().target;
  const auto source = as_copy(fill.assignment().value);
  if (!target.has_async_copies || !source || !has_plain_indices(source->load)) return std::nullopt;
  const std::vector<Stmt*> path = fill.path();
  const auto vector = std::ranges::find_if(path, [](const Stmt* stmt) {
    return stmt->as<For>() != nullptr && stmt->as<For>()->kind == LoopKind::vectorized;
  });
  Stmt& replaced = vector == path.end() ? *path.back() : **vector;
  const For* loop = replaced.as<For>();
  const Axis lanes = loop == nullptr ? Axis{make_var("lane"), 1} : Axis{loop->var, loop->extent};
  const If* branch = loop == nullptr ? nullptr : loop->body[0].as<If>();
  const Expr predicate = branch == nullptr ? boolean(true) : branch->condition;
  // Together, one of the two conditions could hide the other.
  const auto width_under = [&](const Expr& guard) {
    return widest_access({destination, source->load}, guard, lanes, target);
  };
  const int64_t width = std::min(width_under(predicate), width_under(source->guard));
  if (width == 0) return std::nullopt;

  For runs{.var = make_var("run"), .extent = lanes.extent.int_value() / width, .kind = LoopKind::unrolled};
  const auto first = [&](const Expr& expr) { return at_start_of_run(expr, lanes, runs.var, width); };
  const GuardedLoad run{.load = advanced(first(source->load), lanes.var), .guard = first(source->guard)};
  const Store copy{{{advanced(first(destination), lanes.var), run.early()}}, true};
  runs.body = {If{first(predicate),
                  {For{.var = lanes.var, .extent = width, .kind = LoopKind::vectorized, .body = {copy}}}}};
  replaced = std::move(runs);
  return fill;
}

class Pipeliner {
 public:
  Pipeliner(For loop, const Func& launch, const Axis& thread, const Target& target)
      : loop_(std::move(loop)),
        stages_(static_cast<int>(std::min<int64_t>(loop_.stages, loop_.extent.as_int().value_or(INT64_MAX)))),
        launch_(launch),
        thread_(thread),
        target_(target) {}

  Stmt run(std::vector<Window>& windows) {
    loop_.stages = 1;
    take_windows(loop_.body);
    if (allocations_.empty()) return std::move(loop_);

    Body before = at_step(first_fills_, 0, 0);
    Body opening{Barrier{}};
    Body early;
    if (!copies_.empty()) {
      const Var stage = make_var("stage");
      before.insert(before.begin(), For{.var = stage,
                                        .extent = stages_ - 1,
                                        .kind = LoopKind::unrolled,
                                        .body = concatenate(at_step(copies_, stage, stage), {Commit{}})});
      opening.insert(opening.begin(), Await{stages_ - 2});
      early = concatenate(ahead(copies_, stages_), {Commit{}});
    }
    early = concatenate(early, ahead(loads_, 2));
    loop_.body =
        concatenate(opening, {in_each_thread(early)}, loop_.body, {in_each_thread(ahead(stores_, 2))});
    for (const Buffer& buffer : held_) loop_.body = {Allocate{buffer, std::move(loop_.body)}};

    for (const Allocate& allocate : allocations_) windows.push_back({allocate.buffer, loop_.var});
    Body whole{in_each_thread(before), std::move(loop_)};
    for (Allocate& allocate : allocations_) {
      allocate.body = std::move(whole);
      whole = {std::move(allocate)};
    }
    return std::move(whole[0]);
  }

 private:
  /// A temporary that lasts one iteration is allocated around the whole of its body.
  void take_windows(Body& body) {
    Allocate* allocate = body.size() == 1 ? body[0].as<Allocate>() : nullptr;
    if (allocate == nullptr) return;
    take_windows(allocate->body);
    if (!allocate->shared_offset) return;
    Fill fill{writes_to(allocate->buffer, allocate->body)};
    if (!fill.can_run_ahead(launch_.inputs)) return;
    const Buffer single = allocate->buffer;
    body = Body(std::move(allocate->body));
    erase_writes(single, body);

    const auto add_stages = [&](int count, Body& scope, const Expr& stage) {
      const Buffer window(single.name(), single.dtype(), concatenate({Expr(count)}, single.shape()));
      rewrite_accesses(scope, single,
                       [&](const Indices& indices) { return window(concatenate({stage}, indices)); });
      return window;
    };
    Fill copies = fill;
    Buffer window = add_stages(stages_, copies.body, stage_);
    if (const auto async = as_async_copies(std::move(copies), target_)) {
      copies_ = concatenate(copies_, async->body);
    } else {
      window = add_stages(2, fill.body, stage_);
      pass_through_registers(std::move(fill));
    }
    const Expr current = floor_mod(loop_.var, window.shape()[0]);
    rewrite_accesses(body, single,
                     [&](const Indices& indices) { return window(concatenate({current}, indices)); });
    allocations_.push_back({.buffer = window, .shared_offset = 0});
  }

  /// Only the loads go early. Whatever is computed from them would wait for them, so it goes with the store.
  void pass_through_registers(Fill fill) {
    first_fills_ = concatenate(first_fills_, fill.body);
    std::vector<For*> loops;
    for (Stmt* stmt : fill.path()) {
      if (auto* loop = stmt->as<For>(); loop != nullptr && loop->kind < LoopKind::blocks)
        loops.push_back(loop);
    }
    const Shape shape = map_to_vector(loops, &For::extent);
    if (element_count(shape).as_int().value_or(INT64_MAX) <= most_held_elements) {
      for (For* loop : loops) {
        if (loop->kind != LoopKind::vectorized) loop->kind = LoopKind::unrolled;
      }
      Substitution held;
      for (const GuardedLoad& read : guarded_loads({&fill.assignment().value, 1})) {
        const Buffer& registers =
            held_.emplace_back(read.load->buffer.name() + "_next", read.load->dtype, shape);
        Fill load = fill;
        load.assignment() = {held[read.part] = registers(map_to_vector(loops, &For::var)), read.early()};
        loads_ = concatenate(loads_, load.body);
      }
      fill.assignment().value = substitute(fill.assignment().value, held);
    }
    stores_ = concatenate(stores_, fill.body);
  }

  Body at_step(Body fills, const Expr& step, const Expr& stage) const {
    substitute(fills, {{loop_.var, step}, {stage_, stage}});
    return {If{step < loop_.extent, std::move(fills)}};
  }

  /// For the furthest iteration that one of `stages` is free for.
  Body ahead(const Body& fills, int stages) const {
    const Expr step = loop_.var + (stages - 1);
    return at_step(fills, step, floor_mod(step, stages));
  }

  Stmt in_each_thread(Body body) const {
    return For{
        .var = thread_.var, .extent = thread_.extent, .kind = LoopKind::thread_x, .body = std::move(body)};
  }

  For loop_;
  const int stages_;
  const Func& launch_;
  const Axis& thread_;
  const Target& target_;
  const Var stage_ = make_var("stage");  ///< Which part of its window a fill writes.
  std::vector<Allocate> allocations_;
  Body copies_;
  // For the windows that are filled through registers.
  std::vector<Buffer> held_;
  Body first_fills_;
  Body loads_;
  Body stores_;
};

void pipeline_in(Body& body, const Func& launch, const Axis& thread, const Target& target,
                 std::vector<Window>& windows) {
  for (Stmt& stmt : body) {
    auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::thread_x) continue;
    if (loop != nullptr && loop->stages > 1)
      stmt = Pipeliner(std::move(*loop), launch, thread, target).run(windows);
    for (Body* inner : bodies_of(stmt)) pipeline_in(*inner, launch, thread, target, windows);
  }
}

}  // namespace

std::vector<Window> pipeline_loops(Func& launch, const Axis& thread, const Target& target) {
  std::vector<Window> windows;
  if (!has_loop(launch.body, [](const For& loop) { return loop.stages > 1; })) return windows;
  simplify_statements(launch);
  pipeline_in(launch.body, launch, thread, target, windows);
  simplify_statements(launch);
  return windows;
}

}  // namespace heddle::schedule
