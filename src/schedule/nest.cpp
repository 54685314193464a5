#include "schedule/nest.h"

#include "support/containers.h"
#include "tir/rewrite.h"
#include "tir/syntax.h"

namespace heddle::schedule {

using namespace tir;

namespace {

template <class Kind>
void collect_sites(Body& body, Site here, std::vector<Site>& sites) {
  here.body = &body;
  for (here.position = 0; here.position < body.size(); ++here.position) {
    if (here.loops.empty()) here.nest = here.position;
    if (body[here.position].as<Kind>() != nullptr) sites.push_back(here);
    if (auto* loop = body[here.position].as<For>()) {
      Site inside = here;
      inside.loops.push_back(loop);
      collect_sites<Kind>(loop->body, std::move(inside), sites);
    }
  }
}

template <class Item, class Name>
Item find_named(const std::vector<Item>& items, std::string_view kind, const std::string& name,
                Name name_of) {
  const auto found = std::ranges::find(items, name, name_of);
  if (items.empty()) fail("there is no {} to schedule; a procedure runs as it is written", kind);
  if (found == items.end()) fail("there is no {} named {}; there are: {}", kind, name, join(items, name_of));
  return *found;
}

}  // namespace

std::optional<size_t> Site::depth_of(const For& loop) const { return index_of(loops, &loop); }

std::vector<Axis> Site::axes(size_t from_depth) const {
  return map_to_vector(std::span(loops).subspan(from_depth),
                       [](const For* loop) { return Axis{loop->var, loop->extent}; });
}

Site Site::enclosing(Func& func, size_t depth) const {
  Body& around = depth == 0 ? func.body : loops[depth - 1]->body;
  const auto loop = std::ranges::find(around, loops.at(depth), [](Stmt& one) { return one.as<For>(); });
  return {{loops.begin(), loops.begin() + static_cast<std::ptrdiff_t>(depth)},
          &around,
          static_cast<size_t>(loop - around.begin()),
          nest};
}

void Site::insert_before(Stmt stmt) const { body->insert(body->begin() + position, std::move(stmt)); }
void Site::insert_after(Stmt stmt) const { body->insert(body->begin() + position + 1, std::move(stmt)); }

Site find_loop(Func& func, const std::string& name) {
  std::vector<Site> sites;
  collect_sites<For>(func.body, {}, sites);
  return find_named(sites, "loop", name, [](const Site& site) { return site.loop().var->name; });
}

Site find_block(Func& func, const std::string& name) {
  return find_named(block_sites(func), "block", name, [](const Site& site) { return site.block().name; });
}

Buffer find_buffer(const Func& func, const std::string& name) {
  const std::vector<Buffer> buffers = concatenate(func.inputs, func.outputs, func.temporaries);
  return find_named(buffers, "buffer", name, [](const Buffer& buffer) { return buffer.name(); });
}

std::vector<Site> block_sites(Func& func) {
  std::vector<Site> sites;
  collect_sites<Block>(func.body, {}, sites);
  return sites;
}

std::vector<Site> writers_of(Func& func, const Buffer& buffer) {
  std::vector<Site> sites = block_sites(func);
  std::erase_if(sites, [&](const Site& site) { return !contains(written_buffers(site.block()), buffer); });
  return sites;
}

std::vector<Site> readers_of(Func& func, const std::vector<Buffer>& buffers) {
  std::vector<Site> sites = block_sites(func);
  std::erase_if(sites, [&](const Site& site) {
    return std::ranges::none_of(read_buffers(site.block()),
                                [&](const Buffer& read) { return contains(buffers, read); });
  });
  return sites;
}

Analyzer known_inside(const Site& site) {
  Analyzer known(site.axes());
  known.bind(site.loop().var, site.loop().extent);
  return known;
}

Region region_read(Func& func, const std::vector<Buffer>& buffers, const Site& site) {
  std::vector<Access> accesses;
  for (const Site& reader : readers_of(func, buffers)) {
    const auto depth = reader.depth_of(site.loop());
    if (!depth) continue;
    for (const Expr& load : loads_in(reader.block())) {
      if (contains(buffers, load->buffer))
        accesses.push_back(
            {substitute(load->operands, bindings_of(reader.block())), reader.axes(*depth + 1)});
    }
  }
  return touched_region(buffers[0], accesses, known_inside(site));
}

bool writes_plainly(const Block& block) {
  const std::vector<Var> spatial = vars_of(axes_of(block, IterKind::spatial));
  return std::ranges::all_of(block.assignments, [&](const Assignment& assignment) {
    const Indices& indices = assignment.target->operands;
    return std::ranges::is_permutation(indices, spatial) && indices == block.assignments[0].target->operands;
  });
}

std::optional<size_t> first_reduction_depth(const Site& block) {
  for (size_t depth = 0; depth < block.loops.size(); ++depth) {
    if (feeds(block.loops[depth]->var, block.block(), IterKind::reduction)) return depth;
  }
  return std::nullopt;
}

SpatialLoops::SpatialLoops(const Site& site, size_t from_depth, NameSupply& names) {
  const Block& original = site.block();
  Substitution copies;
  std::vector<Var> reduction_loops;
  for (const For* loop : std::span(site.loops).subspan(from_depth)) {
    if (feeds(loop->var, original, IterKind::reduction)) {
      reduction_loops.push_back(loop->var);
    } else {
      loops.push_back({.var = copies[loop->var] = make_var(names.fresh(loop->var->name)),
                       .extent = loop->extent,
                       .kind = loop->kind,
                       .partitioned = loop->partitioned,
                       .digit_stride = loop->digit_stride});
    }
  }
  for (const Expr& condition : conjuncts(original.predicate)) {
    if (!uses_any(condition, reduction_loops))
      block.predicate = block.predicate && substitute(condition, copies);
  }
  for (const Iter& iter : original.iters) {
    if (iter.kind == IterKind::reduction) continue;
    const Expr binding = substitute(iter.binding, copies);
    block.iters.push_back({copies[iter.var] = make_var(iter.var->name), iter.extent, iter.kind, binding});
  }
  targets = substitute(map_to_vector(original.assignments, &Assignment::target), copies);
}

Stmt SpatialLoops::around(Stmt body) const {
  for (size_t depth = loops.size(); depth-- > 0;) {
    For loop = loops[depth];
    loop.body.push_back(std::move(body));
    body = std::move(loop);
  }
  return body;
}

Stmt initialization(const Site& block, size_t depth, const std::string& name, NameSupply& loop_names) {
  const SpatialLoops spatial(block, depth, loop_names);
  Block init = spatial.block;
  init.name = name;
  for (size_t i = 0; i < spatial.targets.size(); ++i)
    init.assignments.push_back({spatial.targets[i], block.block().combiner->identity[i]});
  block.block().initializes = false;
  return spatial.around(std::move(init));
}

void split_off_init(Func& func, const Site& block, size_t depth, const std::string& name,
                    NameSupply& loop_names) {
  block.enclosing(func, depth).insert_before(initialization(block, depth, name, loop_names));
}

void Refusal::unless_outside_instruction(const Site& loop) const {
  for (const For* around : concatenate(loop.loops, {&loop.loop()})) {
    if (!around->instruction.empty())
      (*this)("loop {} runs as part of {}", loop.loop().var->name, around->instruction);
  }
}

void Refusal::unless_serial(const For& loop) const {
  if (!loop.instruction.empty()) (*this)("loop {} is already tensorized", loop.var->name);
  if (loop.stages > 1) (*this)("loop {} is already pipelined", loop.var->name);
  if (loop.kind != LoopKind::serial)
    (*this)("loop {} is already {}", loop.var->name, syntax::loop_kinds.at(static_cast<size_t>(loop.kind)));
}

void Refusal::unless_transparent(const Block& block) const {
  if (!axes_of(block, IterKind::opaque).empty())
    (*this)("the iterations of block {} depend on each other", block.name);
}

void Refusal::unless_only_writer(Func& func, const Block& block) const {
  for (const Buffer& buffer : written_buffers(block)) {
    for (const Site& writer : writers_of(func, buffer)) {
      if (&writer.block() != &block) (*this)("block {} also writes {}", writer.block().name, buffer.name());
    }
  }
}

void Refusal::unless_movable(Func& func, const Site& block) const {
  unless_transparent(block.block());
  unless_only_writer(func, block.block());
  for (const For* loop : block.loops) {
    if (loop->body.size() > 1)
      (*this)("block {} shares loop {} with other work; place it first", block.block().name, loop->var->name);
  }
}

void Refusal::unless_complete_before(Func& func, const Buffer& buffer, size_t nest) const {
  for (const Site& writer : writers_of(func, buffer)) {
    if (writer.nest >= nest) (*this)("{} is computed in the same loops", buffer.name());
    if (!writes_plainly(writer.block()))
      (*this)("the layout of {} was changed; do that afterwards", buffer.name());
  }
}

void replace_buffer(Func& func, const Buffer& old, const Buffer& replacement,
                    const std::function<Indices(const Indices&)>& place) {
  rewrite_accesses(func.body, old, [&](const Indices& indices) { return replacement(place(indices)); });
  for (std::vector<Buffer>* list : {&func.inputs, &func.outputs, &func.temporaries})
    std::ranges::replace(*list, old, replacement);
}

}  // namespace heddle::schedule
