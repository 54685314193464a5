// Steps that move a block into another's loops, or into its formula.

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

void require_private_plain_result(const Func& func, const Block& block, const Refusal& refuse) {
  for (const Buffer& result : written_buffers(block)) {
    if (contains(func.outputs, result))
      refuse("{} is an output; use cache_write({}) first", result.name(), block.name);
  }
  if (!writes_plainly(block))
    refuse("the layout of {} was changed; do that afterwards", written_buffers(block)[0].name());
}

void require_no_reduction(const Block& block, const Refusal& refuse) {
  if (block.combiner) refuse("block {} is a reduction", block.name);
}

void require_room_for_blocks(const Site& loop, const Refusal& refuse) {
  if (loop.loop().kind == LoopKind::vectorized) refuse("the loop is vectorized");
  refuse.unless_outside_instruction(loop);
}

/// A stored integer is data, on which arithmetic wraps, even if index math made it. The casts keep it so once
/// inlined.
Expr as_data(const Expr& formula) {
  return is_index(formula) ? cast(DType::i64, cast(DType::u64, formula)) : formula;
}

/// Which statement of the loop at `depth` holds the block.
size_t child_holding(const Site& block, size_t depth) {
  if (depth + 1 == block.loops.size()) return block.position;
  Body& body = block.loops[depth]->body;
  return std::ranges::find(body, block.loops[depth + 1], [](Stmt& stmt) { return stmt.as<For>(); }) -
         body.begin();
}

/// A consumer that reads one element of a producer for each of its own.
struct Follower {
  Site producer;
  Expr load;
};

/// `consumer` is to move into top-level nest `nest`, so all else that it reads must be finished before that.
Follower find_follower(Func& func, const Site& consumer, size_t nest, const Refusal& refuse) {
  refuse.unless_movable(func, consumer);
  require_no_reduction(consumer.block(), refuse);
  std::optional<Follower> found;
  for (const Expr& load : loads_in(consumer.block())) {
    const std::vector<Site> writers = writers_of(func, load->buffer);
    if (writers.empty() || writers.back().nest < nest) continue;
    const Site& writer = writers.back();
    if (writer.nest > nest) refuse("it reads {}, which is computed later", load->buffer.name());
    if (found && (&found->producer.block() != &writer.block() || found->load->operands != load->operands)) {
      refuse("it reads both {} and {}", to_text(found->load), to_text(load));
    }
    found = {writer, load};
  }
  if (!found) refuse("it reads nothing that is computed there");
  refuse.unless_transparent(found->producer.block());
  return *found;
}

/// The consumer's iterators for the element `point` of what it reads.
Inverse follow(const Block& consumer, const Expr& load, const Indices& point, const Refusal& refuse) {
  const auto inverse = invert(axes_of(consumer), load->operands, load->buffer.shape(), point);
  if (!inverse) refuse("{} does not provably name a different element for each of its own", to_text(load));
  return *inverse;
}

}  // namespace

void Schedule::compute_at(const std::string& block, const Loop& loop) {
  const Refusal refuse("compute {} at loop {}", block, loop.name);
  const Site source = find_block(func_, block);
  const Site target = find_loop(func_, loop.name);
  refuse.unless_movable(func_, source);
  require_private_plain_result(func_, source.block(), refuse);
  require_room_for_blocks(target, refuse);
  const std::vector<Buffer> results = written_buffers(source.block());
  const std::vector<Site> readers = readers_of(func_, results);
  if (readers.empty()) refuse("nothing reads it");
  for (const Site& reader : readers) {
    if (!reader.depth_of(target.loop())) refuse("block {} reads it outside that loop", reader.block().name);
  }

  Block moved = source.block();
  const Region region = region_read(func_, results, target);
  Analyzer known = known_inside(target);
  std::vector<Axis> loops;
  moved.predicate = boolean(true);
  for (Iter& iter : moved.iters) {
    const auto axis = index_of(moved.assignments[0].target->operands, iter.var);
    const Range range = axis ? region[*axis] : Range{0, iter.extent};
    loops.push_back(make_axis(loop_names_.fresh(iter.var->name), range.extent));
    known.bind(loops.back().var, range.extent);
    iter.binding = range.min + loops.back().var;
    for (const Expr& inside : {Expr(0) <= iter.binding, iter.binding < iter.extent}) {
      if (!known.can_prove(inside)) moved.predicate = moved.predicate && inside;
    }
  }
  Body& body = target.loop().body;
  body.insert(body.begin() + child_holding(readers[0], target.loops.size()),
              nest_in_loops(loops, {std::move(moved)})[0]);
  func_.body.erase(func_.body.begin() + source.nest);
  trace_.push_back({"compute_at", {block, loop.name}});
}

void Schedule::reverse_compute_at(const std::string& block, const Loop& loop) {
  const Refusal refuse("compute {} at loop {}", block, loop.name);
  const Site source = find_block(func_, block);
  const Site target = find_loop(func_, loop.name);
  require_room_for_blocks(target, refuse);
  const auto [producer, load] = find_follower(func_, source, target.nest, refuse);
  const auto depth = producer.depth_of(target.loop());
  if (!depth) refuse("block {} is not in that loop", producer.block().name);
  if (const auto reduction = first_reduction_depth(producer); reduction && *reduction <= *depth) {
    refuse("{} is not finished until loop {} ends", load->buffer.name(),
           producer.loops[*reduction]->var->name);
  }

  // The consumer visits what the producer wrote, through copies of the producer's own loops.
  NameSupply names = loop_names_;
  const SpatialLoops spatial(producer, *depth + 1, names);
  const Expr written = spatial.targets[*index_of(written_buffers(producer.block()), load->buffer)];
  const Inverse inverse =
      follow(source.block(), load, substitute(written->operands, bindings_of(spatial.block)), refuse);
  Block moved = source.block();
  moved.predicate = spatial.block.predicate && inverse.exists;
  for (size_t i = 0; i < moved.iters.size(); ++i) moved.iters[i].binding = inverse.values[i];

  loop_names_ = names;
  Body& body = target.loop().body;
  body.insert(body.begin() + child_holding(producer, *depth) + 1, spatial.around(std::move(moved)));
  func_.body.erase(func_.body.begin() + source.nest);
  trace_.push_back({"reverse_compute_at", {block, loop.name}});
}

void Schedule::compute_inline(const std::string& block) {
  const Refusal refuse("inline {}", block);
  const Site site = find_block(func_, block);
  refuse.unless_movable(func_, site);
  require_no_reduction(site.block(), refuse);
  require_private_plain_result(func_, site.block(), refuse);

  const std::vector<Assignment> formulas = site.block().assignments;
  func_.body.erase(func_.body.begin() + site.nest);
  for (const Assignment& formula : formulas) {
    rewrite_accesses(func_.body, formula.target->buffer, [&](const Indices& indices) {
      return substitute(as_data(formula.value), pair_up(formula.target->operands, indices));
    });
    std::erase(func_.temporaries, formula.target->buffer);
  }
  // Chains of reshapes would otherwise pile up divisions.
  for (Block* reader : blocks_in(func_.body)) {
    const Analyzer known(axes_of(*reader));
    for (Assignment& assignment : reader->assignments) assignment.value = known.simplify(assignment.value);
  }
  trace_.push_back({"compute_inline", {block}});
}

void Schedule::reverse_compute_inline(const std::string& block) {
  const Refusal refuse("inline {} into its producer", block);
  const Site site = find_block(func_, block);
  size_t last_nest = 0;
  for (const Buffer& read : read_buffers(site.block())) {
    for (const Site& writer : writers_of(func_, read)) last_nest = std::max(last_nest, writer.nest);
  }
  const auto [producer_site, load] = find_follower(func_, site, last_nest, refuse);
  Block& producer = producer_site.block();
  require_no_reduction(producer, refuse);
  require_private_plain_result(func_, producer, refuse);
  for (const Site& reader : readers_of(func_, written_buffers(producer))) {
    if (reader.nest != site.nest) refuse("block {} also reads {}", reader.block().name, load->buffer.name());
  }
  const Inverse inverse = follow(site.block(), load, producer.assignments[0].target->operands, refuse);
  if (inverse.exists.as_int() != 1) refuse("it reads only part of {}", load->buffer.name());

  Substitution merged = pair_up(vars_of(axes_of(site.block())), inverse.values);
  for (const auto& [target, value] : producer.assignments) {
    merged[target->buffer(load->operands)] = as_data(value);
    std::erase(func_.temporaries, target->buffer);
  }
  producer.assignments = map_to_vector(site.block().assignments, [&](const Assignment& one) {
    return Assignment{substitute(one.target, merged), substitute(one.value, merged)};
  });
  func_.body.erase(func_.body.begin() + site.nest);
  trace_.push_back({"reverse_compute_inline", {block}});
}

}  // namespace heddle::schedule
