// Steps that reshape loops or choose how they run.

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "tir/syntax.h"

namespace heddle::schedule {

using namespace tir;

namespace {

constexpr int64_t max_vector_lanes = 256;
constexpr int64_t max_unrolled_iterations = 1024;

std::vector<std::string> names_of(const std::vector<Loop>& loops) {
  return map_to_vector(loops, &Loop::name);
}

For* only_child(For& loop) { return loop.body.size() == 1 ? loop.body[0].as<For>() : nullptr; }

void require_independent_iterations(For& loop, const Refusal& refuse) {
  for (const Block* block : blocks_in(loop.body)) {
    if (feeds(loop.var, *block, IterKind::opaque)) refuse.unless_transparent(*block);
    if (feeds(loop.var, *block, IterKind::reduction)) {
      refuse("every iteration writes {}; use rfactor({}) first", to_text(block->assignments[0].target),
             loop.var->name);
    }
  }
}

void require_constant_extent(const For& loop, int64_t limit, const Refusal& refuse) {
  const auto extent = loop.extent.as_int();
  if (!extent || *extent > limit)
    refuse("its extent is {}, not a constant of at most {}; split it first", to_text(loop.extent), limit);
}

For& splittable_loop(Func& func, const Loop& loop, int64_t factor) {
  const Refusal refuse("split loop {}", loop.name);
  For& found = find_loop(func, loop.name).loop();
  refuse.unless_serial(found);
  if (factor < 1 || factor > INT32_MAX) refuse("{} is not a usable factor", factor);
  return found;
}

std::array<Loop, 2> split_loop(For& outer, const Expr& parts, const Expr& size, NameSupply& names) {
  const Var outer_var = make_var(names.fresh(outer.var->name + "o"));
  For inner{
      .var = make_var(names.fresh(outer.var->name + "i")), .extent = size, .body = std::move(outer.body)};
  const Expr whole = outer_var * size + inner.var;
  substitute(inner.body, {{outer.var, whole}});
  if (!Analyzer().can_prove(eq(parts * size, outer.extent))) {
    for (Block* block : blocks_in(inner.body)) block->predicate = block->predicate && whole < outer.extent;
  }
  const std::array<Loop, 2> halves{{{outer_var->name}, {inner.var->name}}};
  outer.var = outer_var;
  outer.extent = parts;
  outer.body = {};
  outer.body.emplace_back(std::move(inner));
  return halves;
}

}  // namespace

std::array<Loop, 2> Schedule::split(const Loop& loop, int64_t factor) {
  For& whole = splittable_loop(func_, loop, factor);
  const auto halves = split_loop(whole, simplify(ceil_div(whole.extent, factor)), factor, loop_names_);
  trace_.push_back({"split", {loop.name, std::to_string(factor)}});
  return halves;
}

std::array<Loop, 2> Schedule::split_evenly(const Loop& loop, int64_t limit) {
  For& whole = splittable_loop(func_, loop, limit);
  const Expr parts = simplify(ceil_div(whole.extent, limit));
  // The clamp changes nothing but what can be proved.
  const Expr size = simplify(min(max(ceil_div(whole.extent, max(parts, 1)), 1), limit));
  const auto halves = split_loop(whole, parts, size, loop_names_);
  trace_.push_back({"split_evenly", {loop.name, std::to_string(limit)}});
  return halves;
}

Loop Schedule::fuse(const std::vector<Loop>& loops) {
  const Refusal refuse("fuse loops {}", join(names_of(loops)));
  if (loops.empty()) fail("fuse needs at least one loop");
  std::vector<For*> chain;
  for (const Loop& loop : loops) {
    For* next = &find_loop(func_, loop.name).loop();
    refuse.unless_serial(*next);
    if (!chain.empty() && only_child(*chain.back()) != next)
      refuse("{} is not all that {} holds", loop.name, chain.back()->var->name);
    chain.push_back(next);
  }
  if (chain.size() == 1) return loops[0];
  For& outer = *chain.front();
  for (const Block* block : blocks_in(outer.body)) {
    for (const For* loop : chain) {
      if (feeds(loop->var, *block, IterKind::reduction) != feeds(outer.var, *block, IterKind::reduction)) {
        refuse("block {} reduces over only one of {} and {}", block->name, outer.var->name, loop->var->name);
      }
    }
  }

  const Shape extents = map_to_vector(chain, [](const For* loop) { return loop->extent; });
  const Var fused = make_var(loop_names_.fresh(join(names_of(loops), std::identity(), "_")));
  Body body = std::move(chain.back()->body);
  substitute(body, pair_up(map_to_vector(chain, [](const For* loop) { return loop->var; }),
                           unflatten_index(fused, extents)));
  outer = For{.var = fused, .extent = simplify(element_count(extents)), .body = std::move(body)};
  trace_.push_back({"fuse", names_of(loops)});
  return {fused->name};
}

void Schedule::reorder(const std::vector<Loop>& loops) {
  const Refusal refuse("reorder loops {}", join(names_of(loops)));
  if (loops.empty()) return;
  std::vector<Site> sites =
      map_to_vector(loops, [&](const Loop& loop) { return find_loop(func_, loop.name); });
  const std::vector<For> headers = map_to_vector(sites, [&](const Site& site) {
    refuse.unless_outside_instruction(site);
    For header = site.loop();
    header.body.clear();
    return header;
  });
  for (const Site& site : sites) {
    if (site.loop().stages > 1) refuse("loop {} is already pipelined", site.loop().var->name);
  }
  std::ranges::stable_sort(sites, {}, [](const Site& site) { return site.loops.size(); });

  For* current = &sites[0].loop();
  for (const Site& site : std::span(sites).subspan(1)) {
    if (!site.depth_of(*current)) refuse("{} is not inside {}", site.loop().var->name, current->var->name);
    for (; current != &site.loop(); current = only_child(*current)) {
      if (only_child(*current) == nullptr) refuse("loop {} holds other work too", current->var->name);
    }
  }
  if (current->kind == LoopKind::vectorized && current->var != headers.back().var)
    refuse("vectorized loop {} must stay innermost", current->var->name);
  for (const Block* block : blocks_in(current->body)) refuse.unless_transparent(*block);

  for (size_t i = 0; i < sites.size(); ++i) {
    For& loop = sites[i].loop();
    Body body = std::move(loop.body);
    loop = headers[i];
    loop.body = std::move(body);
  }
  trace_.push_back({"reorder", names_of(loops)});
}

std::array<Loop, 4> Schedule::tile(const Loop& a, const Loop& b, int64_t a_factor, int64_t b_factor) {
  if (a == b) fail("cannot tile loop {} with itself", a.name);
  Schedule attempt = *this;
  const auto [a_outer, a_inner] = attempt.split(a, a_factor);
  const auto [b_outer, b_inner] = attempt.split(b, b_factor);
  attempt.reorder({a_outer, b_outer, a_inner, b_inner});
  *this = std::move(attempt);
  return {a_outer, b_outer, a_inner, b_inner};
}

void Schedule::parallel(const Loop& loop) {
  const Refusal refuse("parallelize loop {}", loop.name);
  For& target = find_loop(func_, loop.name).loop();
  refuse.unless_serial(target);
  require_independent_iterations(target, refuse);
  target.kind = LoopKind::parallel;
  trace_.push_back({"parallel", {loop.name}});
}

void Schedule::bind(const Loop& loop, LoopKind kind) {
  const std::string kind_name(syntax::loop_kinds.at(static_cast<size_t>(kind)));
  const Refusal refuse("bind loop {} to {}", loop.name, kind_name);
  For& target = find_loop(func_, loop.name).loop();
  refuse.unless_serial(target);
  if (kind < LoopKind::blocks) refuse("a GPU has blocks, thread_y and thread_x");
  if (kind == LoopKind::thread_digit) refuse("a digit has a stride; use bind_digit");
  if (kind != LoopKind::blocks) require_constant_extent(target, INT32_MAX, refuse);
  if (kind == LoopKind::thread_y) require_independent_iterations(target, refuse);
  for (const Block* block : blocks_in(target.body)) {
    if (feeds(target.var, *block, IterKind::opaque)) refuse.unless_transparent(*block);
    if (kind != LoopKind::blocks || !feeds(target.var, *block, IterKind::reduction)) continue;
    const DType dtype = block->assignments[0].target->dtype;
    if (!is_sum(*block->combiner) ||
        !contains(std::array{DType::i32, DType::i64, DType::f32, DType::f64}, dtype)) {
      refuse("only a sum of i32, i64, f32 or f64 can be atomic; use rfactor({}) first", loop.name);
    }
  }
  target.kind = kind;
  trace_.push_back({"bind", {loop.name, kind_name}});
}

void Schedule::vectorize(const Loop& loop) {
  const Refusal refuse("vectorize loop {}", loop.name);
  For& target = find_loop(func_, loop.name).loop();
  refuse.unless_serial(target);
  require_independent_iterations(target, refuse);
  if (target.body.size() != 1 || target.body[0].as<Block>() == nullptr)
    refuse("it holds more than one block; reorder it innermost first");
  require_constant_extent(target, max_vector_lanes, refuse);
  target.kind = LoopKind::vectorized;
  trace_.push_back({"vectorize", {loop.name}});
}

void Schedule::unroll(const Loop& loop) {
  const Refusal refuse("unroll loop {}", loop.name);
  For& target = find_loop(func_, loop.name).loop();
  refuse.unless_serial(target);
  require_constant_extent(target, max_unrolled_iterations, refuse);
  target.kind = LoopKind::unrolled;
  trace_.push_back({"unroll", {loop.name}});
}

void Schedule::partition(const Loop& loop) {
  find_loop(func_, loop.name).loop().partitioned = true;
  trace_.push_back({"partition", {loop.name}});
}

}  // namespace heddle::schedule
