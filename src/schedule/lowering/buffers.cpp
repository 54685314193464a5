#include <utility>

#include "schedule/lowering/gpu_ownership.h"
#include "schedule/lowering/passes.h"
#include "schedule/lowering/procedures.h"
#include "schedule/warps.h"
#include "support/containers.h"
#include "tir/barriers.h"
#include "tir/procedure.h"
#include "tir/region.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

void collect_uses(Body& body, const Buffer& buffer, std::vector<For*>& loops, std::vector<Use>& uses) {
  for (Stmt& stmt : body) {
    const std::vector<Expr> targets = targets_of(stmt);
    const size_t earlier = uses.size();
    map_own_exprs(stmt, [&](const Expr& expr) {
      for (const Expr& load : loads_in(expr)) {
        if (load->buffer == buffer) uses.push_back({load->operands, loops, contains(targets, load)});
      }
      return expr;
    });
    if (uses.size() == earlier + 1 && !loops.empty() && &body == &loops.back()->body) {
      const auto* atomic = stmt.as<Atomic>();
      uses.back().overwrites = uses.back().writes && (atomic == nullptr || atomic->target->buffer != buffer);
    }
    if (auto* loop = stmt.as<For>()) loops.push_back(loop);
    for (Body* inner : bodies_of(stmt)) {
      const size_t outside = uses.size();
      collect_uses(*inner, buffer, loops, uses);
      const auto* branch = stmt.as<If>();
      if (branch == nullptr || inner != &branch->then_body) continue;
      for (Use& use : std::span(uses).subspan(outside)) use.guard = use.guard && branch->condition;
    }
    if (stmt.as<For>() != nullptr) loops.pop_back();
  }
}

std::optional<Axis> find_axis(std::span<For* const> loops, LoopKind kind) {
  const auto loop = std::ranges::find(loops, kind, &For::kind);
  return loop == loops.end() ? std::nullopt : std::optional(Axis{(*loop)->var, (*loop)->extent});
}

std::vector<Use> uses_of(Func& func, const Buffer& buffer) {
  std::vector<Use> uses;
  std::vector<For*> loops;
  collect_uses(func.body, buffer, loops, uses);
  return uses;
}

std::vector<For*> loops_around(const std::vector<Use>& uses) {
  std::vector<For*> outer = uses[0].loops;
  for (const Use& use : uses) outer.erase(std::ranges::mismatch(outer, use.loops).in1, outer.end());
  // Lanes run together, so they cannot take turns with one allocation.
  if (!outer.empty() && outer.back()->kind == LoopKind::vectorized) outer.pop_back();
  return outer;
}

std::vector<Access> accesses_inside(const std::vector<For*>& outer, const std::vector<Use>& uses) {
  return map_to_vector(uses, [&](const Use& use) {
    return Access{use.indices, to_axes(std::span(use.loops).subspan(outer.size()))};
  });
}

/// Allocates just `region` of the buffer around `scope`, once for each iteration of `groups`. Where digits
/// own its elements, a thread keeps only its own.
Allocate& allocate_around(Body& scope, const Buffer& buffer, const Region& region,
                          const std::vector<Axis>& groups = {}, const std::vector<Owner>& owners = {}) {
  Shape shape = map_to_vector(region, &Range::extent);
  for (const auto& [axis, run, lanes] : owners)
    shape[axis] = simplify(ceil_div(shape[axis], run * lanes) * run);
  const Buffer compact(buffer.name(), buffer.dtype(), concatenate(extents_of(groups), shape));
  rewrite_accesses(scope, buffer, [&](Indices indices) {
    for (size_t axis = 0; axis < indices.size(); ++axis) indices[axis] = indices[axis] - region[axis].min;
    for (const auto& [axis, run, lanes] : owners)
      indices[axis] = floor_div(indices[axis], run * lanes) * run + floor_mod(indices[axis], run);
    return compact(concatenate(vars_of(groups), indices));
  });
  Allocate allocate{compact, std::exchange(scope, {})};
  return *scope.emplace_back(std::move(allocate)).as<Allocate>();
}

/// Ragged vectors that overlap the next row would keep a tile out of registers.
void pad_rows_to_vectors(Region& region, const std::vector<Use>& uses) {
  if (region.size() < 2 || !region.back().extent.as_int()) return;
  int64_t lanes = 1;
  for (const Use& use : uses) {
    const auto vector = find_axis(use.loops, LoopKind::vectorized);
    if (!vector || !is_index(use.indices.back()) || stride_of(use.indices.back(), vector->var) != 1) return;
    lanes = std::max(lanes, vector->extent.int_value());
  }
  region.back().extent = simplify(ceil_div(region.back().extent, lanes) * lanes);
}

void place_temporary(Func& func, const Buffer& buffer, const std::vector<Use>& uses) {
  const std::vector<For*> outer = loops_around(uses);
  const auto inner_loops = [&](const Use& use) { return std::span(use.loops).subspan(outer.size()); };
  std::vector<Access> accesses = accesses_inside(outer, uses);

  Analyzer known(to_axes(outer));

  // On a GPU, what is written outside the thread loops is the same in every thread, and each keeps a copy.
  // What is written inside them must be shared, unless each thread reads only its own part.
  const auto thread_of = [&](const Use& use) { return find_axis(inner_loops(use), LoopKind::thread_x); };
  bool is_shared = std::ranges::any_of(uses, [&](const Use& use) { return use.writes && thread_of(use); });
  if (is_shared && std::ranges::all_of(uses, [&](const Use& use) { return thread_of(use).has_value(); })) {
    const Axis thread = *thread_of(uses[0]);
    is_shared = !each_thread_keeps_to_itself(accesses, thread);
    if (!is_shared) {
      known.bind(thread.var, thread.extent);
      for (Access& access : accesses)
        std::erase_if(access.loops, [&](const Axis& loop) { return loop.var == thread.var; });
    }
  }

  for (size_t i = 0; is_shared && i < uses.size(); ++i) {
    if (const auto thread = thread_of(uses[i])) drop_idle_threads(accesses[i], uses[i].guard, thread->var);
    drop_idle_turns(accesses[i], uses[i].guard);
  }

  Region region = touched_region(buffer, accesses, known);
  Body& scope = outer.empty() ? func.body : outer.back()->body;
  if (const auto owners = is_shared ? std::nullopt : owners_of(region, uses, outer.size())) {
    pad_rows_to_vectors(region, uses);
    allocate_around(scope, buffer, region, {}, *owners);
    return;
  }
  std::vector<For*> groups = outer;
  std::erase_if(groups,
                [](const For* loop) { return loop->kind != LoopKind::thread_y && !is_digit_loop(*loop); });
  allocate_around(scope, buffer, region, to_axes(groups)).shared_offset = 0;
}

bool has_ordered_atomic(const Body& body) {
  bool found = false;
  walk(body, [&](const Stmt& stmt) {
    found |= stmt.as<Atomic>() != nullptr && stmt.as<Atomic>()->order != MemoryOrder::relaxed;
  });
  return found;
}

/// Returns whether the buffer is done with.
bool privatize(Func& func, const Buffer& buffer) {
  const std::vector<Use> uses = uses_of(func, buffer);
  if (uses.empty()) return true;
  std::vector<For*> outer = loops_around(uses);
  const bool is_scalar_variable =
      element_count(buffer.shape()).as_int() == 1 && uses[0].overwrites && uses[0].loops == outer;
  const auto may_pass_values = [&](const For* loop) {
    if (is_thread_loop(*loop) && has_barrier(*loop)) return true;
    return !is_scalar_variable && (!is_concurrent(*loop) || has_ordered_atomic(loop->body));
  };
  outer.erase(std::ranges::find_if(outer, may_pass_values), outer.end());
  if (outer.empty()) return false;
  allocate_around(outer.back()->body, buffer,
                  touched_region(buffer, accesses_inside(outer, uses), Analyzer(to_axes(outer))));
  return true;
}

}  // namespace

void place_temporaries(Func& func) {
  for (const Buffer& buffer : std::exchange(func.temporaries, {})) {
    const std::vector<Use> uses = uses_of(func, buffer);
    if (!uses.empty()) place_temporary(func, buffer, uses);
  }
}

void privatize_temporaries(Func& func) {
  std::erase_if(func.temporaries, [&](const Buffer& buffer) { return privatize(func, buffer); });
}

}  // namespace heddle::schedule
