// Steps that restructure a reduction.

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"
#include "tir/compute.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

void require_whole_reduction(const Block& block, const Refusal& refuse) {
  if (!block.combiner) refuse("block {} is not a reduction", block.name);
  if (!block.initializes) refuse("block {} is already decomposed", block.name);
  refuse.unless_transparent(block);
}

/// The reduction with one iterator for each of its reduction loops, of which `kept` becomes spatial.
/// Its targets are left to the caller.
Block partial_reduction(const Site& site, const For& kept) {
  const Block& whole = site.block();
  Block partial;
  std::ranges::copy_if(whole.iters, std::back_inserter(partial.iters),
                       [](const Iter& iter) { return iter.kind == IterKind::spatial; });
  partial.iters.push_back({make_var(kept.var->name), kept.extent, IterKind::spatial, kept.var});
  std::vector<Var> reduction_loops{kept.var};
  Substitution iterator_of{{kept.var, partial.iters.back().var}};
  for (const For* loop : site.loops) {
    if (loop == &kept || !feeds(loop->var, whole, IterKind::reduction)) continue;
    reduction_loops.push_back(loop->var);
    partial.iters.push_back(
        {iterator_of[loop->var] = make_var(loop->var->name), loop->extent, IterKind::reduction, loop->var});
    partial.combiner = whole.combiner;
    partial.initializes = true;
  }

  // A ragged tail contributes the identity, so the new block is defined on its whole domain.
  Expr in_range = boolean(true);
  for (const Expr& condition : conjuncts(whole.predicate)) {
    Expr& owner = uses_any(condition, reduction_loops) ? in_range : partial.predicate;
    owner = owner && condition;
  }
  Substitution reduced;
  for (const Iter& iter : whole.iters) {
    if (iter.kind == IterKind::reduction) reduced[iter.var] = iter.binding;
  }
  for (size_t i = 0; i < whole.assignments.size(); ++i) {
    const Expr term =
        if_then_else(in_range, substitute(whole.assignments[i].value, reduced), whole.combiner->identity[i]);
    partial.assignments.push_back({.value = substitute(term, iterator_of)});
  }
  return partial;
}

}  // namespace

std::string Schedule::rfactor(const Loop& loop) {
  const Refusal refuse("rfactor loop {}", loop.name);
  refuse.unless_outside_instruction(find_loop(func_, loop.name));
  const For& kept = find_loop(func_, loop.name).loop();
  const std::vector<Site> sites = block_sites(func_);
  const auto site = std::ranges::find_if(
      sites, [&](const Site& one) { return feeds(kept.var, one.block(), IterKind::reduction); });
  if (site == sites.end()) refuse("it is not a reduction loop");
  require_whole_reduction(site->block(), refuse);

  const size_t depth = *first_reduction_depth(*site);
  const std::string outermost = site->loops[depth]->var->name;
  const SpatialLoops spatial(*site, depth, loop_names_);
  Block partial = partial_reduction(*site, kept);
  const std::vector<Axis> partial_axes = axes_of(partial, IterKind::spatial);

  const Axis parts = make_axis(loop_names_.fresh(loop.name), kept.extent);
  Block merge = spatial.block;
  merge.name = site->block().name;
  merge.combiner = site->block().combiner;
  merge.initializes = true;
  merge.iters.push_back({make_var(loop.name), parts.extent, IterKind::reduction, parts.var});
  for (size_t i = 0; i < spatial.targets.size(); ++i) {
    const Expr& target = spatial.targets[i];
    const Buffer results =
        new_temporary(target->buffer.name() + "_partial", target->dtype, extents_of(partial_axes));
    partial.assignments[i].target = results(vars_of(partial_axes));
    merge.assignments.push_back({target, results(vars_of(axes_of(merge)))});
  }

  const std::string name = partial.name = partial.assignments[0].target->buffer.name();
  site->block() = std::move(partial);
  // The new loop goes outside the copied ones, so that a vectorized loop stays innermost.
  find_loop(func_, outermost).insert_after(nest_in_loops({&parts, 1}, {spatial.around(std::move(merge))})[0]);
  trace_.push_back({"rfactor", {loop.name}});
  return name;
}

std::string Schedule::cache_partial(const std::string& block, const Loop& loop) {
  const Refusal refuse("keep the part of {} in loop {} apart", block, loop.name);
  const Site site = find_block(func_, block);
  const Site outer = find_loop(func_, loop.name);
  Block& partial = site.block();
  if (!partial.combiner || partial.initializes) refuse("it is not a decomposed reduction");
  refuse.unless_transparent(partial);
  const auto depth = site.depth_of(outer.loop());
  if (!depth || blocks_in(outer.loop().body).size() != 1) refuse("the block is not all that the loop holds");

  const SpatialLoops spatial(site, *depth, loop_names_);
  Tuple parts;
  for (size_t i = 0; i < spatial.targets.size(); ++i) {
    const Buffer& whole = spatial.targets[i]->buffer;
    const Buffer part = new_temporary(whole.name() + "_part", whole.dtype(), whole.shape());
    parts.push_back(part(spatial.targets[i]->operands));
    partial.assignments[i].target = part(partial.assignments[i].target->operands);
  }
  Block merge = spatial.block;
  const std::string name = merge.name = stage_names_.fresh(block + "_merge");
  const Tuple merged = (*partial.combiner)(spatial.targets, parts);
  for (size_t i = 0; i < merged.size(); ++i) merge.assignments.push_back({spatial.targets[i], merged[i]});

  Stmt start = initialization(site, *depth, stage_names_.fresh(block + "_part_init"), loop_names_);
  outer.insert_after(spatial.around(std::move(merge)));
  outer.insert_before(std::move(start));
  trace_.push_back({"cache_partial", {block, loop.name}});
  return name;
}

std::string Schedule::decompose_reduction(const std::string& block, const Loop& loop) {
  const Refusal refuse("initialize {} before loop {}", block, loop.name);
  const Site site = find_block(func_, block);
  const For& target = find_loop(func_, loop.name).loop();
  require_whole_reduction(site.block(), refuse);
  const auto depth = site.depth_of(target);
  if (!depth) refuse("the block is not in that loop");
  if (const size_t first = *first_reduction_depth(site); first < *depth) {
    refuse("it would start again in each iteration of loop {}", site.loops[first]->var->name);
  }
  for (const Site& reader : readers_of(func_, written_buffers(site.block()))) {
    if (reader.depth_of(target)) refuse("block {} reads the result inside that loop", reader.block().name);
  }

  const std::string name = stage_names_.fresh(block + "_init");
  split_off_init(func_, site, *depth, name, loop_names_);
  trace_.push_back({"decompose_reduction", {block, loop.name}});
  return name;
}

}  // namespace heddle::schedule
