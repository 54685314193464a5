#include "topi/rules/gpu.h"

#include "support/containers.h"
#include "support/math.h"
#include "tir/compute.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/rules/attention.h"
#include "topi/rules/gpu_matrices.h"
#include "topi/rules/gpu_stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

bool is_matmul(const RuleContext& /*context*/, const Block& block) {
  return match_contraction(block).has_value();
}

/// Whether the block adds up the parts of a product whose sum was split.
bool joins_parts(const RuleContext& context, const Block& block) {
  if (!block.combiner || block.assignments[0].value->op != Op::load) return false;
  const auto writer = writer_of(context.s, block.assignments[0].value->buffer);
  return writer && is_matmul(context, context.s.block(*writer));
}

void schedule_elementwise(const RuleContext& context, const std::string& block) {
  Schedule& s = context.s;
  regroup(s, block, {vars_of(axes_of(s.block(block)))});
  const Loop all = s.loops(block)[0];
  const int64_t lanes = access_lanes(context, {block});
  const int64_t vectors =
      heddle::ceil_div(std::clamp<int64_t>(upper_bound(s.extent(all)), 1, INT32_MAX), lanes);
  const auto [all_vectors, lane] = s.split(all, lanes);
  const auto [blocks, threads] = s.split(all_vectors, std::min(vectors, choose_threads_per_block(s)));
  s.bind(blocks, LoopKind::blocks);
  s.bind(threads, LoopKind::thread_x);
  s.vectorize(lane);
  s.partition(blocks);
}

/// For a block that no other rule can take: a thread for each iteration of its leading spatial loops.
void share_outer_loops(Schedule& s, const std::string& block) {
  const std::vector<Iter>& iters = s.block(block).iters;
  std::vector<Loop> loops = s.loops(block);
  loops.resize(std::ranges::find_if(iters, [](const Iter& iter) { return iter.kind != IterKind::spatial; }) -
               iters.begin());
  if (loops.empty()) return;
  const auto [blocks, threads] = s.split(s.fuse(loops), choose_threads_per_block(s));
  s.bind(blocks, LoopKind::blocks);
  s.bind(threads, LoopKind::thread_x);
}

/// Gives a product's follower the product's own axes. Otherwise its place among the sums would be put
/// together again from digits, and whether that is seen to stay inside a tile would depend on the sizes.
void take_axes_of(Schedule& s, const std::string& follower, const std::string& product) {
  const Buffer sums = written_buffers(s.block(product))[0];
  const std::vector<Expr> loads = loads_in(s.block(follower));
  const Indices place =
      (*std::ranges::find(loads, sums, [](const Expr& load) { return load->buffer; }))->operands;
  const std::vector<Axis> axes = axes_of(s.block(follower));
  if (std::ranges::all_of(place, [](const Expr& index) { return index->operands.empty(); })) return;
  const IndexMap map{vars_of(axes), place};
  const Shape shape = map.map_shape(extents_of(axes));
  const auto inverse = invert(axes, place, shape, vars_of(make_axes("i", shape)));
  if (inverse && inverse->exists.as_int() == 1) s.reindex(follower, map);
}

std::vector<std::string> schedule_nest(const RuleContext& context, const std::string& block,
                                       const std::vector<std::string>& before) {
  Schedule& s = context.s;
  // A reduction sums in registers, and an elementwise stage stores the result.
  const bool reduces = s.block(block).combiner.has_value();
  const std::string last = reduces ? s.cache_write(block) : block;
  const std::vector<std::string> unplaced = reduces ? concatenate(before, {block}) : before;
  if (const auto anchor = anchor_of(context, s.block(last), unplaced, is_matmul)) {
    take_axes_of(s, last, *anchor);
    const auto rule =
        suits_matrix_unit(context, s.block(*anchor)) ? schedule_matrix_product : schedule_thread_product;
    return concatenate(rule(context, *anchor, last), {*anchor});
  }
  if (const auto join = anchor_of(context, s.block(last), unplaced, joins_parts))
    take_axes_of(s, last, *join);
  std::vector<std::string> reductions = schedule_gpu_rows(context, last, unplaced);
  // It reads statistics of coarser rows than its own, which an earlier launch must then provide.
  if (reduces && reductions.empty()) return schedule_gpu_rows(context, last, {block});
  if (reductions.empty() && !schedule_gpu_transpose(context, last)) schedule_elementwise(context, last);
  return reductions;
}

}  // namespace

int64_t choose_threads_per_block(Schedule& s) {
  return s.choose("block_threads", threads_per_block, {64, 128, 512});
}

int64_t planned_size(const Expr& extent) { return std::clamp<int64_t>(typical_value(extent), 1, INT32_MAX); }

Loop share_out(Schedule& s, const std::vector<Loop>& loops, int64_t threads) {
  const auto [turns, thread] = s.split(s.fuse(loops), threads);
  s.reorder({thread, turns});
  s.bind(thread, LoopKind::thread_x);
  return turns;
}

void regroup(Schedule& s, const std::string& block, const std::vector<std::vector<Var>>& groups) {
  const std::vector<Axis> axes = axes_of(s.block(block));
  const Substitution extent_of = pair_up(vars_of(axes), extents_of(axes));
  const Indices fused = map_to_vector(groups, [&](const std::vector<Var>& group) {
    return flatten_indices(group, substitute(group, extent_of));
  });
  s.reindex(block, make_index_map(static_cast<int>(axes.size()), [&](const Indices& i) {
              return substitute(fused, pair_up(vars_of(axes), i));
            }));
}

std::vector<Var> other_iterators(const Block& block, const std::vector<Var>& taken) {
  std::vector<Var> others = vars_of(axes_of(block, IterKind::spatial));
  std::erase_if(others, [&](const Var& var) { return contains(taken, var); });
  return others;
}

std::optional<Var> last_long_iterator(const Block& block) {
  std::optional<Var> last;
  for (const Axis& axis : axes_of(block, IterKind::spatial)) {
    if (axis.extent.as_int() != 1) last = axis.var;
  }
  return last;
}

std::vector<Expr> main_loads(const Block& block) {
  std::vector<Expr> loads = loads_in(block);
  int64_t largest = 0;
  for (const Expr& load : loads) largest = std::max(largest, typical_size(load->buffer.shape()));
  std::erase_if(loads, [&](const Expr& load) { return typical_size(load->buffer.shape()) < largest; });
  return loads;
}

int64_t access_lanes(const RuleContext& context, const std::vector<std::string>& blocks) {
  constexpr int most_lanes = 8;
  const std::vector<Buffer> parameters = concatenate(context.s.func().inputs, context.s.func().outputs);
  int lanes = 2;
  for (const std::string& name : blocks) {
    const Block& block = context.s.block(name);
    for (const Buffer& buffer : concatenate(read_buffers(block), written_buffers(block))) {
      if (contains(parameters, buffer)) lanes = std::max(lanes, context.target.vector_lanes(buffer.dtype()));
    }
  }
  return std::min(lanes, most_lanes);
}

void schedule_for_gpu(Schedule& s, const Target& target, const Freedoms& freedoms) {
  if (!can_schedule(s)) {
    for (const std::string& block : block_names(s)) share_outer_loops(s, block);
    return;
  }
  const RuleContext context{s, target, freedoms};
  if (const auto attention = match_attention(s)) {
    schedule_each_nest(context, schedule_nest, schedule_gpu_attention(context, *attention));
    return;
  }
  for (const std::string& block : block_names(s)) {
    if (suits_matrix_unit(context, s.block(block))) {
      make_matrix_product(context, block);
    } else if (match_contraction(s.block(block))) {
      make_thread_product(context, block);
    }
  }
  inline_stages(context);
  schedule_each_nest(context, schedule_nest);
}

}  // namespace heddle::topi
