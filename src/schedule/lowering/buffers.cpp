#include <set>
#include <utility>

#include "schedule/lowering/passes.h"
#include "schedule/lowering/procedures.h"
#include "support/containers.h"
#include "tir/barriers.h"
#include "tir/procedure.h"
#include "tir/region.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

struct Use {
  Indices indices;
  std::vector<For*> loops;
  bool writes = false;
  bool overwrites = false;  ///< Every iteration sets it here, without reading it.
};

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
    for (Body* inner : bodies_of(stmt)) collect_uses(*inner, buffer, loops, uses);
    if (stmt.as<For>() != nullptr) loops.pop_back();
  }
}

std::vector<Axis> to_axes(std::span<For* const> loops) {
  return map_to_vector(loops, [](const For* loop) { return Axis{loop->var, loop->extent}; });
}

std::optional<Axis> find_axis(std::span<For* const> loops, LoopKind kind) {
  const auto loop = std::ranges::find(loops, kind, &For::kind);
  return loop == loops.end() ? std::nullopt : std::optional(Axis{(*loop)->var, (*loop)->extent});
}

/// Whether the indices on which all the accesses agree tell every thread from every other.
bool each_thread_keeps_to_itself(const std::vector<Access>& accesses, const Axis& thread) {
  Indices owner;
  for (size_t axis = 0; axis < accesses[0].indices.size(); ++axis) {
    const Expr& index = accesses[0].indices[axis];
    const auto agrees = [&](const Access& access) {
      const auto varies = [&](const Axis& loop) { return loop.var != thread.var && uses(index, loop.var); };
      return access.indices[axis] == index && std::ranges::none_of(access.loops, varies);
    };
    if (!is_index(index) || !std::ranges::all_of(accesses, agrees)) continue;
    Linear own(index);
    std::erase_if(own.terms, [&](const Linear::Term& term) { return !uses(term.atom, thread.var); });
    owner.push_back(own.to_expr());
  }
  std::set<std::vector<int64_t>> places;
  for (int64_t i = 0; i < thread.extent.int_value(); ++i) {
    const auto place = constant_sizes(substitute(owner, {{thread.var, i}}));
    if (!place || !places.insert(*place).second) return false;
  }
  return true;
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

/// Allocates just `region` of the buffer around `scope`, once for each iteration of `group`.
Allocate& allocate_around(Body& scope, const Buffer& buffer, const Region& region,
                          const std::optional<Axis>& group) {
  const Buffer compact(
      buffer.name(), buffer.dtype(),
      concatenate(group ? Shape{group->extent} : Shape{}, map_to_vector(region, &Range::extent)));
  rewrite_accesses(scope, buffer, [&](Indices indices) {
    for (size_t axis = 0; axis < indices.size(); ++axis) indices[axis] = indices[axis] - region[axis].min;
    return compact(concatenate(group ? Indices{group->var} : Indices{}, indices));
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

  Region region = touched_region(buffer, accesses, known);
  if (!is_shared) pad_rows_to_vectors(region, uses);
  Allocate& allocate = allocate_around(outer.empty() ? func.body : outer.back()->body, buffer, region,
                                       is_shared ? find_axis(outer, LoopKind::thread_y) : std::nullopt);
  if (is_shared) allocate.shared_offset = 0;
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
                  touched_region(buffer, accesses_inside(outer, uses), Analyzer(to_axes(outer))),
                  std::nullopt);
  return true;
}

void flatten(Buffer& buffer, Body& scope) {
  const Buffer flat(buffer.name(), buffer.dtype(), {simplify(element_count(buffer.shape()))});
  rewrite_accesses(scope, buffer,
                   [&](const Indices& indices) { return flat(flatten_indices(indices, buffer.shape())); });
  buffer = flat;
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

void flatten_buffers(Func& func) {
  for (Buffer& input : func.inputs) flatten(input, func.body);
  for (Buffer& output : func.outputs) flatten(output, func.body);
  walk(func.body, [](Stmt& stmt) {
    if (auto* allocate = stmt.as<Allocate>()) flatten(allocate->buffer, allocate->body);
  });
}

}  // namespace heddle::schedule
