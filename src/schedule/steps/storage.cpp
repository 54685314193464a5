// Steps that add buffers or change their layout.

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

Stmt Schedule::padded_copy(const Buffer& source, const std::string& suffix, const Shape& shape,
                           const Expr& fill) {
  const Buffer copy = new_temporary(source.name() + suffix, source.dtype(), shape);
  Block block{.name = copy.name()};
  Expr inside = boolean(true);
  for (const Axis& axis : make_axes("i", shape)) {
    const Expr& source_extent = source.shape()[block.iters.size()];
    if (axis.extent != source_extent) inside = inside && axis.var < source_extent;
    block.iters.push_back({axis.var, axis.extent});
  }
  const Indices element = vars_of(axes_of(block));
  block.assignments = {{copy(element), if_then_else(inside, source(element), fill)}};
  return new_nest(std::move(block));
}

Buffer Schedule::insert_copy(const Buffer& source, const std::string& suffix, const Shape& shape,
                             size_t position) {
  func_.body.insert(func_.body.begin() + position,
                    padded_copy(source, suffix, shape, int_constant(source.dtype(), 0)));
  return func_.temporaries.back();
}

std::string Schedule::cache_read(const std::string& block, const std::string& buffer) {
  const Refusal refuse("cache {} for block {}", buffer, block);
  const Site site = find_block(func_, block);
  const Buffer source = find_buffer(func_, buffer);
  if (!contains(read_buffers(site.block()), source)) refuse("the block does not read it");
  refuse.unless_complete_before(func_, source, site.nest);

  const Buffer copy = insert_copy(source, "_cache", source.shape(), site.nest);
  for (auto& [target, value] : find_block(func_, block).block().assignments) {
    target = replace_buffers(target, {{source, copy}});
    value = replace_buffers(value, {{source, copy}});
  }
  trace_.push_back({"cache_read", {block, buffer}});
  return copy.name();
}

std::string Schedule::cache_operand(const std::string& block, size_t operand,
                                    const std::vector<size_t>& iterators) {
  const Refusal refuse("cache operand {} of {}", operand, block);
  const Site site = find_block(func_, block);
  Block& reader = site.block();
  const std::vector<Expr> loads = loads_in(reader);
  if (operand >= loads.size()) refuse("the block has {} loads", loads.size());
  const Expr& load = loads[operand];
  for (const Expr& part : loads_in(load)) refuse.unless_complete_before(func_, part->buffer, site.nest);
  for (const Assignment& assignment : reader.assignments) {
    visit(assignment.value, [&](const Expr& part) {
      if (part->op == Op::if_then_else && uses(part, load))
        refuse("{} is read only under a condition", to_text(load));
    });
  }

  Block copy;
  Indices element;
  for (const size_t position : iterators) {
    if (position >= reader.iters.size() || contains(element, reader.iters[position].var))
      refuse("{} is not one of its iterators, or is given twice", position);
    element.push_back(reader.iters[position].var);
    copy.iters.push_back({make_var(element.back()->name), reader.iters[position].extent});
  }
  const Indices copied = vars_of(axes_of(copy));
  const Expr source = substitute(load, pair_up(element, copied));
  if (uses_any(source, vars_of(axes_of(reader)))) refuse("{} depends on other iterators too", to_text(load));

  const Buffer cache = new_temporary(load->buffer.name() + "_tile", load->dtype, extents_of(axes_of(copy)));
  copy.name = cache.name();
  copy.assignments = {{cache(copied), source}};
  for (Assignment& assignment : reader.assignments)
    assignment.value = substitute(assignment.value, {{load, cache(element)}});
  func_.body.insert(func_.body.begin() + site.nest, new_nest(std::move(copy)));
  const auto numbers =
      map_to_vector(concatenate({operand}, iterators), [](size_t number) { return std::to_string(number); });
  trace_.push_back({"cache_operand", concatenate({block}, numbers)});
  return cache.name();
}

void Schedule::reindex(const std::string& block, const IndexMap& map) {
  const Refusal refuse("reindex {} by {}", block, to_text(map));
  const Site site = find_block(func_, block);
  refuse.unless_movable(func_, site);
  const Block old = site.block();  // NOLINT(performance-unnecessary-copy-initialization): it is rewritten.
  if (map.from.size() != old.iters.size()) refuse("the block has {} iterators", old.iters.size());
  const std::vector<Var> old_vars = vars_of(axes_of(old));
  const Indices indices = map(old_vars);
  const Shape shape = map.map_shape(extents_of(axes_of(old)));

  Block fresh{.name = block, .combiner = old.combiner, .initializes = old.initializes};
  Indices spatial;
  for (const Expr& index : indices) {
    const bool reduces = uses_any(index, vars_of(axes_of(old, IterKind::reduction)));
    if (reduces && uses_any(index, vars_of(axes_of(old, IterKind::spatial))))
      refuse("it mixes spatial and reduction iterators");
    if (!reduces && spatial.size() < fresh.iters.size())
      refuse("a spatial iterator follows a reduction iterator");
    const std::string name =
        fmt::format("{}{}", reduces ? 'k' : 'i', fresh.iters.size() - (reduces ? spatial.size() : 0));
    fresh.iters.push_back(
        {make_var(name), shape[fresh.iters.size()], reduces ? IterKind::reduction : IterKind::spatial});
    if (!reduces) spatial.push_back(index);
  }
  if (old.combiner && spatial.size() == indices.size()) refuse("it leaves no reduction iterator");
  const auto inverse = invert(axes_of(old), indices, shape, vars_of(axes_of(fresh)));
  if (!inverse || inverse->exists.as_int() != 1) refuse("it is not provably one to one and onto");

  const Analyzer known(axes_of(fresh));
  const std::vector<Axis> result_axes = axes_of(fresh, IterKind::spatial);
  Substitution renaming = pair_up(old_vars, inverse->values);
  // An index that is one of the map's needs no taking apart and joining again.
  for (size_t i = 0; i < indices.size(); ++i) {
    if (!indices[i]->operands.empty()) renaming[indices[i]] = fresh.iters[i].var;
  }
  const auto renamed = [&](const Expr& expr) { return known.simplify(substitute(expr, renaming)); };
  for (const auto& [target, value] : old.assignments) {
    fresh.assignments.push_back({renamed(target), renamed(value)});
    if (!contains(func_.temporaries, target->buffer) || !writes_plainly(old)) continue;
    const Buffer result(target->buffer.name(), target->dtype, extents_of(result_axes));
    replace_buffer(func_, target->buffer, result, IndexMap{target->operands, spatial});
    fresh.assignments.back().target = result(vars_of(result_axes));
  }
  func_.body[site.nest] = new_nest(std::move(fresh));
  trace_.push_back({"reindex", {block, to_text(map)}});
}

std::string Schedule::cache_write(const std::string& block) {
  const Refusal refuse("cache the result of {}", block);
  const Site site = find_block(func_, block);
  Block& writer = site.block();
  refuse.unless_transparent(writer);
  refuse.unless_only_writer(func_, writer);
  for (const Site& reader : readers_of(func_, written_buffers(writer))) {
    if (reader.nest == site.nest) refuse("block {} reads it in the same loops", reader.block().name);
  }

  const std::vector<Axis> axes = axes_of(writer, IterKind::spatial);
  Block copy{.name = stage_names_.fresh(block + "_store")};
  for (const Axis& axis : axes) copy.iters.push_back({make_var(axis.var->name), axis.extent});
  const Indices element = vars_of(axes_of(copy));
  for (Assignment& assignment : writer.assignments) {
    const Buffer cache = new_temporary(assignment.target->buffer.name() + "_cache", assignment.target->dtype,
                                       extents_of(axes));
    copy.assignments.push_back(
        {substitute(assignment.target, pair_up(vars_of(axes), element)), cache(element)});
    assignment.target = cache(vars_of(axes));
  }
  func_.body.insert(func_.body.begin() + site.nest + 1, new_nest(copy));
  trace_.push_back({"cache_write", {block}});
  return copy.name;
}

void Schedule::transform_layout(const std::string& buffer, const IndexMap& layout) {
  const Refusal refuse("lay out {} as {}", buffer, to_text(layout));
  const Buffer old = find_buffer(func_, buffer);
  if (std::ssize(layout.from) != old.rank()) refuse("the buffer has rank {}", old.rank());
  const Shape shape = layout.map_shape(old.shape());
  const std::vector<Axis> axes = make_axes("i", old.shape());
  const auto inverse = invert(axes, layout(vars_of(axes)), shape, vars_of(make_axes("p", shape)));
  if (!inverse) refuse("it does not provably give each element a place of its own");
  if (contains(func_.outputs, old) && inverse->exists.as_int() != 1) refuse("an output cannot have padding");

  layouts_[buffer].push_back(layout);
  replace_buffer(func_, old, Buffer(buffer, old.dtype(), shape), layout);
  trace_.push_back({"transform_layout", {buffer, to_text(layout)}});
}

}  // namespace heddle::schedule
