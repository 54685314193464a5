#include "topi/rules/stages.h"

#include <algorithm>
#include <bit>

#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// Whether a vector along `var` lies side by side, or in a window reads its channels in groups that do.
bool runs_along(const RuleContext& context, const Block& block, const Expr& access, const Var& var) {
  const int64_t step = first_step(access, var);
  if (step != 0 || !block.combiner || !uses(access, var)) return step == 1;
  const int64_t span = step_over(access, var, context.lanes(block));
  return std::has_single_bit<uint64_t>(span) && span <= 2 * context.lanes(block) && slides_window(block);
}

}  // namespace

bool RuleContext::is_constant(const Buffer& buffer) const {
  return contains(freedoms.constant_inputs, buffer.name());
}

int RuleContext::lanes(const Block& block) const {
  int fewest = target.vector_lanes(DType::f32);
  for (const Buffer& result : written_buffers(block))
    fewest = std::min(fewest, target.vector_lanes(result.dtype()));
  return fewest;
}

bool RuleContext::is_worth_threads(const std::vector<std::string>& blocks) const {
  constexpr int64_t steps_per_hand_off = 8192;  // Roughly a microsecond of vector work.
  int64_t steps = 0;
  for (const std::string& block : blocks) steps += typical_size(extents_of(axes_of(s.block(block))));
  const bool is_worth = steps >= steps_per_hand_off;
  const bool is_close = steps >= steps_per_hand_off / 4 && steps <= 64 * steps_per_hand_off;
  return is_close ? s.choose_flag("threads", is_worth) : is_worth;
}

int64_t choose_near(Schedule& s, const std::string& name, int64_t usual, int64_t most) {
  const std::vector<int64_t> sizes{usual / 4, usual / 2, 2 * usual, 4 * usual};
  return s.choose(name, usual, map_to_vector(sizes, [&](int64_t size) {
                    return usual >= most && size >= most ? usual : std::clamp<int64_t>(size, 1, most);
                  }));
}

int64_t even_part(int64_t total, int64_t limit) {
  return heddle::ceil_div(total, heddle::ceil_div(total, limit));
}

void share_among_threads(Schedule& s, const std::vector<Loop>& outermost_first) {
  const int64_t enough_tasks = s.choose("least_tasks", 64, {8, 512});
  int64_t tasks = 1;
  for (const Loop& loop : outermost_first) {
    if (tasks >= enough_tasks) break;
    s.parallel(loop);
    tasks *= typical_size(s.extent(loop));
  }
}

std::vector<std::string> block_names(const Schedule& s) {
  return map_to_vector(blocks_in(s.func().body), &Block::name);
}

std::vector<std::string> readers_of(const Schedule& s, const std::string& block) {
  const std::vector<Buffer> results = written_buffers(s.block(block));
  std::vector<std::string> readers;
  for (const Block* other : blocks_in(s.func().body)) {
    if (std::ranges::any_of(read_buffers(*other),
                            [&](const Buffer& read) { return contains(results, read); }))
      readers.push_back(other->name);
  }
  return readers;
}

std::optional<std::string> writer_of(const Schedule& s, const Buffer& buffer) {
  for (const Block* block : blocks_in(s.func().body)) {
    if (contains(written_buffers(*block), buffer)) return block->name;
  }
  return std::nullopt;
}

bool writes_output(const Schedule& s, const Block& block) {
  return std::ranges::any_of(written_buffers(block),
                             [&](const Buffer& result) { return contains(s.func().outputs, result); });
}

Loop loop_of(const Schedule& s, const std::string& block, const Var& iterator) {
  std::vector<Loop> driving;
  visit(bindings_of(s.block(block)).at(iterator), [&](const Expr& part) { driving.push_back({part->name}); });
  const std::vector<Loop> loops = s.loops(block);
  return *std::find_first_of(loops.rbegin(), loops.rend(), driving.begin(), driving.end());
}

std::vector<Loop> loops_of(const Schedule& s, const std::string& block, const std::vector<Var>& iterators) {
  return map_to_vector(iterators, [&](const Var& iterator) { return loop_of(s, block, iterator); });
}

int64_t first_step(const Expr& access, const Var& var) { return step_over(access, var, 1); }

int64_t step_over(const Expr& access, const Var& var, int64_t distance) {
  const Expr position = flatten_indices(access->operands, access->buffer.shape());
  const auto position_at = [&](int64_t value) {
    return rewrite(position,
                   [&](const Expr& part) -> Expr {
                     if (part == var) return value;
                     if (part->op == Op::variable) return part->range == Interval{} ? 0 : typical_size(part);
                     return part->op == Op::constant ? part : int_constant(part->dtype, 0);
                   })
        .int_value();
  };
  return position_at(distance) - position_at(0);
}

std::vector<Var> by_falling_stride(std::vector<Var> iterators, const Expr& access) {
  // Those that do not move it at all go first, so that the innermost loop is one that does.
  std::ranges::stable_sort(iterators, std::greater(), [&](const Var& var) {
    return static_cast<uint64_t>(std::abs(first_step(access, var)) - 1);
  });
  return iterators;
}

std::optional<Var> fastest_iterator(const RuleContext& context, const Block& block, bool counts_targets,
                                    bool may_reduce) {
  std::vector<Expr> accesses = loads_in(block);
  if (counts_targets) accesses = concatenate(accesses, map_to_vector(block.assignments, &Assignment::target));
  std::optional<Var> fastest;
  double best = 0;
  for (const Iter& iter : block.iters) {
    const int64_t extent = typical_size(iter.extent);
    if (extent == 1 || (iter.kind == IterKind::reduction && !may_reduce)) continue;
    double score = 0;
    for (const Expr& access : accesses) {
      if (context.is_constant(access->buffer) || !runs_along(context, block, access, iter.var)) continue;
      // Scattered stores cost more than gathered loads, and a temporary is the kernel's main stream of data.
      const bool is_input = contains(context.s.func().inputs, access->buffer);
      score += static_cast<double>(typical_size(access->buffer.shape())) * (is_input ? 1 : 2);
    }
    const double filled = std::min(1.0, static_cast<double>(extent) / context.lanes(block));
    score = (score + (iter.kind == IterKind::spatial ? 1 : 0)) * filled;
    if (score >= best && score > 0) {
      best = score;
      fastest = iter.var;
    }
  }
  return fastest;
}

}  // namespace heddle::topi
