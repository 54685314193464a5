#include "schedule/schedule.h"

#include <charconv>
#include <utility>

#include "schedule/lowering/procedures.h"
#include "schedule/nest.h"
#include "support/containers.h"
#include "tir/compute.h"
#include "tir/parser.h"
#include "tir/rewrite.h"
#include "tir/syntax.h"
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

int64_t parse_number(const std::string& text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) fail("\"{}\" is not a whole number", text);
  return value;
}

void replay_cache_operand(Schedule& s, const std::vector<std::string>& args) {
  if (args.size() < 2) fail("cache_operand takes a block, an operand and iterators");
  const auto position = [](const std::string& text) { return static_cast<size_t>(parse_number(text)); };
  s.cache_operand(args[0], position(args[1]), map_to_vector(std::span(args).subspan(2), position));
}

void apply_step(Schedule& s, const Step& step) {
  using Args = const std::vector<std::string>&;
  struct Row {
    std::string_view primitive;
    int arity;  // -1 for any.
    void (*apply)(Schedule&, Args);
  };
  static constexpr auto as_loops = [](Args a) {
    return map_to_vector(a, [](const std::string& name) { return Loop{name}; });
  };
  static const auto rows = std::to_array<Row>({
      {"split", 2, [](Schedule& s, Args a) { s.split({a[0]}, parse_number(a[1])); }},
      {"split_evenly", 2, [](Schedule& s, Args a) { s.split_evenly({a[0]}, parse_number(a[1])); }},
      {"fuse", -1, [](Schedule& s, Args a) { s.fuse(as_loops(a)); }},
      {"reorder", -1, [](Schedule& s, Args a) { s.reorder(as_loops(a)); }},
      {"parallel", 1, [](Schedule& s, Args a) { s.parallel({a[0]}); }},
      {"reindex", 2, [](Schedule& s, Args a) { s.reindex(a[0], parse_index_map(a[1], s.func().dims)); }},
      {"bind", 2,
       [](Schedule& s, Args a) {
         s.bind({a[0]}, static_cast<LoopKind>(index_of(syntax::loop_kinds, a[1]).value_or(0)));
       }},
      {"cache_operand", -1, replay_cache_operand},
      {"vectorize", 1, [](Schedule& s, Args a) { s.vectorize({a[0]}); }},
      {"unroll", 1, [](Schedule& s, Args a) { s.unroll({a[0]}); }},
      {"partition", 1, [](Schedule& s, Args a) { s.partition({a[0]}); }},
      {"prefetch", 3, [](Schedule& s, Args a) { s.prefetch(a[0], {a[1]}, {a[2]}); }},
      {"compute_at", 2, [](Schedule& s, Args a) { s.compute_at(a[0], {a[1]}); }},
      {"reverse_compute_at", 2, [](Schedule& s, Args a) { s.reverse_compute_at(a[0], {a[1]}); }},
      {"compute_inline", 1, [](Schedule& s, Args a) { s.compute_inline(a[0]); }},
      {"reverse_compute_inline", 1, [](Schedule& s, Args a) { s.reverse_compute_inline(a[0]); }},
      {"cache_read", 2, [](Schedule& s, Args a) { s.cache_read(a[0], a[1]); }},
      {"cache_write", 1, [](Schedule& s, Args a) { s.cache_write(a[0]); }},
      {"transform_layout", 2,
       [](Schedule& s, Args a) { s.transform_layout(a[0], parse_index_map(a[1], s.func().dims)); }},
      {"pad", 2, [](Schedule& s, Args a) { s.pad({a[0]}, parse_number(a[1])); }},
      {"rfactor", 1, [](Schedule& s, Args a) { s.rfactor({a[0]}); }},
      {"decompose_reduction", 2, [](Schedule& s, Args a) { s.decompose_reduction(a[0], {a[1]}); }},
  });
  const auto* row = std::ranges::find(rows, step.primitive, &Row::primitive);
  if (row == rows.end()) fail("there is no schedule primitive named {}", step.primitive);
  if (row->arity >= 0 && std::ssize(step.args) != row->arity)
    fail("{} takes {} arguments, not {}", step.primitive, row->arity, step.args.size());
  row->apply(s, step.args);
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
