
#include "schedule/lowering/gpu_passes.h"
#include "schedule/warps.h"
#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

using Tuple = std::vector<Expr>;

Store assign(const Tuple& targets, const Tuple& values) {
  Store store;
  for (size_t i = 0; i < targets.size(); ++i) store.assignments.push_back({targets[i], values[i]});
  return store;
}

/// Merges `values` into the block's targets.
Stmt merge_into_result(const Block& block, const Expr& predicate, const Tuple& values, bool is_atomic) {
  const Tuple targets = substitute(map_to_vector(block.assignments, &Assignment::target), bindings_of(block));
  return If{predicate,
            {is_atomic ? Stmt(Atomic{targets[0], values[0]})
                       : assign(targets, (*block.combiner)(targets, values))}};
}

Tuple terms_of(const Block& block) {
  return substitute(map_to_vector(block.assignments, &Assignment::value), bindings_of(block));
}

/// The result is a value in each thread's own buffer, so nothing that follows can alias the scratch space. A
/// thread with no work contributes the identity, and all lanes shuffle.
class Allreduce {
 public:
  Allreduce(Func& launch, Block block, const Axis& thread, int64_t warp_size)
      : launch_(launch),
        block_(std::move(block)),
        thread_(thread),
        warp_size_(warp_size),
        own_(new_tuple("_own")),
        other_(new_tuple("_other")) {}

  /// What a thread does in place of the block.
  Stmt accumulate() const { return If{block_.predicate, {assign(own_, merge(own_, terms_of(block_)))}}; }

  /// `loop` is the thread loop around `accumulate`; `reduced` are its variable and those of the loops within.
  Stmt surround(For loop, const std::vector<Var>& reduced, bool is_atomic) {
    const int64_t threads = thread_.extent.int_value();
    loop.partitioned = false;
    loop.body.insert(loop.body.begin(), assign(own_, block_.combiner->identity));
    append_butterfly(loop.body, std::min(threads, warp_size_));
    return finish(
        threads > warp_size_ ? across_warps(std::move(loop), threads / warp_size_) : Body{std::move(loop)},
        reduced, is_atomic);
  }

  /// The same for `loops`, outermost first, of which some are digits within a warp.
  Stmt surround_digits(std::span<For* const> loops, const std::vector<Var>& reduced, bool is_atomic) const {
    Body body{assign(own_, block_.combiner->identity), *loops[0]};
    for (const For* loop : loops) {
      if (is_digit_loop(*loop)) append_butterfly(body, loop->extent.int_value(), loop->digit_stride);
    }
    return finish(std::move(body), reduced, is_atomic);
  }

 private:
  Stmt finish(Body body, const std::vector<Var>& reduced, bool is_atomic) const {
    std::vector<Expr> guards = conjuncts(block_.predicate);
    std::erase_if(guards, [&](const Expr& guard) { return uses_any(guard, reduced); });
    body.push_back(merge_into_result(block_, all_of(guards), own_, is_atomic));
    for (const Expr& part : concatenate(own_, other_)) body = {Allocate{part->buffer, std::move(body)}};
    return body[0];
  }

  Tuple new_tuple(const std::string& suffix) const {
    return map_to_vector(written_buffers(block_), [&](const Buffer& result) {
      return Buffer(result.name() + suffix, result.dtype(), {1})(0);
    });
  }

  Tuple merge(const Tuple& a, const Tuple& b) const { return (*block_.combiner)(a, b); }

  void append_butterfly(Body& body, int64_t lanes, int64_t stride = 1) const {
    for (int64_t distance = lanes / 2 * stride; distance >= stride; distance /= 2) {
      body.emplace_back(
          assign(other_, map_to_vector(own_, [&](const Expr& part) { return shuffle_xor(part, distance); })));
      body.emplace_back(assign(own_, merge(own_, other_)));
    }
  }

  /// Each warp publishes its result, then every warp merges them all.
  Body across_warps(For within_warps, int64_t warps) {
    const auto slots = ceil_power(warps);
    const Expr slot = floor_mod(thread_.var, slots);
    Tuple published;
    Tuple fetched;
    for (size_t i = 0; i < own_.size(); ++i) {
      const Buffer scratch = launch_.temporaries.emplace_back(written_buffers(block_)[i].name() + "_warps",
                                                              own_[i]->dtype, Shape{warps});
      published.push_back(scratch(floor_div(thread_.var, warp_size_)));
      fetched.push_back(if_then_else(slot < warps, scratch(slot), block_.combiner->identity[i]));
    }
    within_warps.body.emplace_back(If{eq(floor_mod(thread_.var, warp_size_), 0), {assign(published, own_)}});
    For second{.var = thread_.var,
               .extent = thread_.extent,
               .kind = LoopKind::thread_x,
               .body = {assign(own_, fetched)}};
    append_butterfly(second.body, slots);
    return {std::move(within_warps), std::move(second)};
  }

  Func& launch_;
  const Block block_;
  const Axis& thread_;
  const int64_t warp_size_;
  const Tuple own_;
  const Tuple other_;
};

void lower_reduction(Func& launch, const Site& site, const Axis& thread, const Target& target) {
  Block block = site.block();
  const auto reducing = [&](LoopKind kind) {
    return std::ranges::find_if(site.loops, [&](const For* loop) {
      return loop->kind == kind && feeds(loop->var, block, IterKind::reduction);
    });
  };
  const bool is_atomic = reducing(LoopKind::blocks) != site.loops.end();
  auto threads = reducing(LoopKind::thread_x);
  const bool is_over_digits = threads == site.loops.end();
  if (is_over_digits) threads = reducing(LoopKind::thread_digit);
  Stmt& stmt = (*site.body)[site.position];
  if (threads == site.loops.end()) {
    if (is_atomic) stmt = merge_into_result(block, block.predicate, terms_of(block), true);
    return;
  }

  const auto only_reduces = [&](const For* loop) {
    return loop->body.size() == 1 && feeds(loop->var, block, IterKind::reduction);
  };
  // A lane first merges all that it holds, so that one exchange does.
  while (is_over_digits && threads != site.loops.begin() && only_reduces(*(threads - 1)) &&
         (*(threads - 1))->kind < LoopKind::blocks)
    --threads;

  const Refusal refuse("reduce {} across threads", block.name);
  const std::span<For* const> loops(threads, site.loops.end());
  std::vector<Var> reduced;
  for (const For* loop : loops) {
    if (!only_reduces(loop)) refuse("loop {} does other work inside the thread loop", loop->var->name);
    if (is_digit_loop(*loop) && loop->extent.as_int() != 1 && target.warp_size % digit_period(*loop) != 0)
      refuse("the threads of loop {0} do not tile a warp; use rfactor({0}) first", loop->var->name);
    reduced.push_back(loop->var);
  }
  Allreduce allreduce(launch, std::move(block), thread, target.warp_size);
  stmt = allreduce.accumulate();
  site.enclosing(launch, threads - site.loops.begin()).stmt() =
      is_over_digits ? allreduce.surround_digits(loops, reduced, is_atomic)
                     : allreduce.surround(**threads, reduced, is_atomic);
}

}  // namespace

void lower_parallel_reductions(Func& launch, const Axis& thread, const Target& target) {
  for (const std::string& name : map_to_vector(blocks_in(launch.body), &Block::name))
    lower_reduction(launch, find_block(launch, name), thread, target);
}

}  // namespace heddle::schedule
