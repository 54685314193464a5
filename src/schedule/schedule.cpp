#include "schedule/schedule.h"

#include <utility>

#include "schedule/lowering/procedures.h"
#include "schedule/nest.h"
#include "schedule/replay.h"
#include "support/containers.h"
#include "tir/compute.h"
#include "tir/rewrite.h"
#include "tir/verifier.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// Lookups hand out mutable sites, which const queries only read.
Func& for_lookup(const Func& func) { return const_cast<Func&>(func); }

/// Whether the block writes a box of an output that no block reads, one element for each index, as an update
/// of state does.
bool writes_at_an_offset(Func& func, const Block& block) {
  const std::vector<Var> spatial = vars_of(axes_of(block, IterKind::spatial));
  const auto is_box = [&](const Assignment& assignment) {
    const Indices& indices = assignment.target->operands;
    if (indices.size() != spatial.size() || !contains(func.outputs, assignment.target->buffer)) return false;
    return std::ranges::equal(indices, spatial, [&](const Expr& index, const Var& var) {
      return is_index(index) && loads_in(index).empty() && !uses_any(simplify(index - var), spatial);
    });
  };
  return std::ranges::all_of(block.assignments, is_box) && readers_of(func, written_buffers(block)).empty();
}

bool fills_its_targets(const Block& block) {
  const std::vector<Axis> axes = axes_of(block, IterKind::spatial);
  return std::ranges::all_of(block.assignments, [&](const Assignment& assignment) {
    return assignment.target->operands == vars_of(axes) &&
           assignment.target->buffer.shape() == extents_of(axes);
  });
}

/// Why the invariant that the steps rely on does not hold, if it does not.
std::optional<std::string> obstacle_to_scheduling(Func& func) {
  const std::vector<Site> sites = block_sites(func);
  if (is_hand_written(func) || sites.size() != func.body.size())
    return "each top-level statement must be a nest of loops around one block";
  std::vector<Buffer> finished = func.inputs;
  for (const Site& site : sites) {
    const Block& block = site.block();
    const std::vector<Axis> loops = site.axes();
    const bool is_plain = std::ranges::all_of(
        site.loops, [](const For* loop) { return loop->body.size() == 1 && loop->kind == LoopKind::serial; });
    if (!is_plain || vars_of(loops) != map_to_vector(block.iters, &Iter::binding) ||
        extents_of(loops) != extents_of(axes_of(block)) || block.predicate.as_int() != 1 ||
        block.initializes != block.combiner.has_value()) {
      return fmt::format("block {} is already scheduled", block.name);
    }
    const bool is_opaque = !axes_of(block, IterKind::opaque).empty();
    if (!is_opaque && !fills_its_targets(block) && !writes_at_an_offset(func, block))
      return fmt::format("block {} does not write one element for each index", block.name);
    for (const Buffer& written : written_buffers(block)) {
      if (contains(finished, written))
        return fmt::format("block {} writes {} again", block.name, written.name());
    }
    for (const Buffer& read : read_buffers(block)) {
      const bool reads_itself = is_opaque && contains(written_buffers(block), read);
      if (!contains(finished, read) && !reads_itself)
        return fmt::format("block {} reads {} before it is complete", block.name, read.name());
    }
    finished = concatenate(finished, written_buffers(block));
  }
  return std::nullopt;
}

}  // namespace

Schedule::Schedule(Func func) : func_(std::move(func)) {
  verify(func_);
  if (const auto obstacle = obstacle_to_scheduling(func_)) {
    if (is_compute_definition(func_)) fail("cannot schedule {}: {}", func_.name, *obstacle);
    spell_out_blocks(func_);
    procedure_ = std::exchange(func_, {.name = func_.name});
    return;
  }
  for (const Buffer& buffer : concatenate(func_.inputs, func_.outputs, func_.temporaries))
    stage_names_.fresh(buffer.name());
  for (const Site& site : block_sites(func_)) {
    stage_names_.fresh(site.block().name);
    func_.body[site.nest] = new_nest(site.block());
  }
}

void Schedule::replay(const Trace& trace) {
  Schedule attempt = *this;
  for (const Step& step : trace) apply_step(attempt, step);
  *this = std::move(attempt);
}

const Block& Schedule::block(const std::string& name) const {
  return find_block(for_lookup(func_), name).block();
}

std::vector<Loop> Schedule::loops(const std::string& block) const {
  return map_to_vector(find_block(for_lookup(func_), block).loops,
                       [](const For* loop) { return Loop{loop->var->name}; });
}

Expr Schedule::extent(const Loop& loop) const {
  return find_loop(for_lookup(func_), loop.name).loop().extent;
}

Layout Schedule::layout_of(const std::string& buffer) const {
  return layouts_.contains(buffer) ? layouts_.at(buffer) : Layout{};
}

Stmt Schedule::new_nest(Block block) { return std::move(plain_nest(std::move(block), loop_names_)[0]); }

Buffer Schedule::new_temporary(const std::string& name, DType dtype, const Shape& shape) {
  return func_.temporaries.emplace_back(stage_names_.fresh(name), dtype, shape);
}

}  // namespace heddle::schedule
