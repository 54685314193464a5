// Steps that round a loop up to a multiple.

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

Shape with_extent(Shape shape, size_t axis, const Expr& extent) {
  shape[axis] = extent;
  return shape;
}

/// The iterator that `loop` is the whole of, in a block that is free to have more of it.
Iter& extensible_iterator(Func& func, const Site& site, const For& loop, int64_t multiple,
                          const Refusal& refuse) {
  Block& block = site.block();
  refuse.unless_movable(func, site);
  refuse.unless_serial(loop);
  if (multiple < 1 || multiple > INT32_MAX) refuse("{} is not a usable multiple", multiple);
  const auto iter = std::ranges::find(block.iters, loop.var, &Iter::binding);
  if (iter == block.iters.end() || iter->extent != loop.extent || uses(block.predicate, iter->binding))
    refuse("it is not a whole axis of block {}; pad before splitting", block.name);
  if (iter->kind != IterKind::spatial) return *iter;
  if (!writes_plainly(block)) refuse("the layout of its result was changed; do that afterwards");
  for (const Buffer& result : written_buffers(block)) {
    if (contains(func.outputs, result))
      refuse("{} is an output; use cache_write({}) first", result.name(), block.name);
  }
  return *iter;
}

/// Gives a block's results the extent that its spatial iterator now has.
void extend_results(Func& func, const Block& block, const Iter& iter) {
  const size_t axis = *index_of(block.assignments[0].target->operands, iter.var);
  for (const Buffer& result : written_buffers(block)) {
    replace_buffer(func, result,
                   Buffer(result.name(), result.dtype(), with_extent(result.shape(), axis, iter.extent)),
                   std::identity());
  }
}

}  // namespace

std::vector<std::string> Schedule::pad(const Loop& loop, int64_t multiple) {
  const Refusal refuse("pad loop {}", loop.name);
  const Site site = find_loop(func_, loop.name);
  const Site block_site = find_block(func_, blocks_in(site.loop().body)[0]->name);
  Block& block = block_site.block();
  Iter* iter = &extensible_iterator(func_, block_site, site.loop(), multiple, refuse);
  const bool is_spatial = iter->kind == IterKind::spatial;

  std::vector<Expr> loads = loads_in(block);
  std::erase_if(loads, [&](const Expr& load) { return !uses(load, iter->var); });
  Substitution zeros;
  for (const Expr& load : loads) {
    const auto axis = index_of(load->operands, iter->var);
    const auto uses_iter = [&](const Expr& index) { return uses(index, iter->var); };
    if (!axis || std::ranges::count_if(load->operands, uses_iter) > 1 ||
        load->buffer.shape()[*axis] != iter->extent) {
      refuse("it does not run along a whole axis of {}", to_text(load));
    }
    refuse.unless_complete_before(func_, load->buffer, site.nest);
    zeros[load] = int_constant(load->dtype, 0);
  }
  const std::vector<Expr> values = map_to_vector(block.assignments, &Assignment::value);
  if (!is_spatial && substitute(values, zeros) != block.combiner->identity)
    refuse("zeros would change the result of block {}", block.name);
  for (const Expr& value : values) {
    visit(value, [&](const Expr& part) {
      if (part->op == Op::checked_index && uses(part, iter->var))
        refuse("it would check indices that are not there");
    });
  }

  const Var var = iter->var;
  const std::string name = block.name;
  const Expr extent = simplify(ceil_div(iter->extent, multiple) * multiple);
  site.loop().extent = iter->extent = extent;
  if (is_spatial) extend_results(func_, block, *iter);
  std::vector<std::string> copies;
  Substitution padded_loads;
  for (const Expr& load : loads) {
    const Shape shape = with_extent(load->buffer.shape(), *index_of(load->operands, var), extent);
    const Buffer copy = insert_copy(load->buffer, "_padded", shape, site.nest);
    padded_loads[load] = copy(load->operands);
    copies.push_back(copy.name());
  }
  for (Assignment& assignment : find_block(func_, name).block().assignments)
    assignment.value = substitute(assignment.value, padded_loads);
  trace_.push_back({"pad", {loop.name, std::to_string(multiple)}});
  return copies;
}

void Schedule::grow(const Loop& loop, int64_t multiple) {
  const Refusal refuse("grow loop {}", loop.name);
  const Site site = find_loop(func_, loop.name);
  const Site block_site = find_block(func_, blocks_in(site.loop().body)[0]->name);
  Iter& iter = extensible_iterator(func_, block_site, site.loop(), multiple, refuse);
  if (iter.kind != IterKind::spatial) refuse("more terms would change the reduction; use pad");

  // An empty axis stays empty, so there is always a last element to repeat.
  const Substitution within{{iter.var, min(iter.var, iter.extent - 1)}};
  const Expr extent = simplify(ceil_div(iter.extent, multiple) * multiple);
  const auto has_grown = [&](const Expr& load) {
    const std::vector<Site> writers = writers_of(func_, load->buffer);
    for (size_t axis = 0; axis < load->operands.size(); ++axis) {
      const Expr& index = load->operands[axis];
      if (uses(index, iter.var) && (index != iter.var || load->buffer.shape()[axis] != extent)) return false;
    }
    return !writers.empty() && writes_plainly(writers[0].block());
  };
  const auto stay_within = [&](const Expr& part) {
    if (part->op == Op::if_then_else)
      return if_then_else(substitute(part->operands[0], within), part->operands[1], part->operands[2]);
    const bool may_stray = part->op == Op::checked_index || (part->op == Op::load && !has_grown(part));
    return may_stray ? substitute(part, within) : part;
  };
  if (!Analyzer().can_prove(eq(extent, iter.extent))) {
    for (Assignment& assignment : block_site.block().assignments)
      assignment.value = rewrite(assignment.value, stay_within);
    site.loop().extent = iter.extent = extent;
    extend_results(func_, block_site.block(), iter);
  }
  trace_.push_back({"grow", {loop.name, std::to_string(multiple)}});
}

}  // namespace heddle::schedule
