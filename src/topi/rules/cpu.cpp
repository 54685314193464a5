#include "topi/rules/cpu.h"

#include "support/containers.h"
#include "tir/compute.h"
#include "topi/rules/attention.h"
#include "topi/rules/stages.h"
#include "topi/rules/winograd.h"

namespace heddle::topi {

using namespace tir;

namespace {

Var vector_iterator(const RuleContext& context, const Block& anchor) {
  const auto match = match_contraction(anchor);
  return match ? match->column : fastest_iterator(context, anchor, false, false).value();
}

std::vector<std::string> schedule_tiles(const RuleContext& context, const std::string& anchor,
                                        const std::string& follower) {
  if (match_contraction(context.s.block(anchor))) return schedule_contraction(context, anchor, follower);
  schedule_window(context, anchor, follower);
  return {};
}

std::vector<std::string> schedule_nest(const RuleContext& context, const std::string& last,
                                       const std::vector<std::string>& unplaced) {
  Schedule& s = context.s;
  if (const auto stages = find_winograd(s.func());
      stages && contains(concatenate(unplaced, {last}), stages->result))
    return schedule_winograd(context, *stages, last, unplaced);
  const bool is_anchor = is_tiled(context, s.block(last));
  const auto anchor = is_anchor ? last : anchor_of(context, s.block(last), unplaced, is_tiled);
  if (!anchor) return schedule_rows(context, last, unplaced);
  const std::string follower = is_anchor ? s.cache_write(last) : last;
  if (is_anchor)
    make_innermost(s, s.block(last).assignments[0].target, vector_iterator(context, s.block(last)));
  if (would_scatter(context, s.block(follower))) {
    schedule_rows(context, follower, {});
    return concatenate(schedule_tiles(context, *anchor, s.cache_write(*anchor)), {*anchor});
  }
  return concatenate(schedule_tiles(context, *anchor, follower), {*anchor});
}

}  // namespace

bool is_tiled(const RuleContext& context, const Block& block) {
  if (match_contraction(block)) return true;
  const auto fastest = fastest_iterator(context, block, false, true);
  return block.combiner && fastest && contains(vars_of(axes_of(block, IterKind::spatial)), *fastest);
}

void schedule_for_cpu(Schedule& s, const Target& target, const Freedoms& freedoms) {
  if (!can_schedule(s)) return;
  const RuleContext context{s, target, freedoms};
  if (const auto attention = match_attention(s)) {
    schedule_each_nest(context, schedule_nest, schedule_attention(context, *attention));
    return;
  }
  for (const std::string& name : block_names(s)) join_narrow_groups(context, name);
  inline_stages(context);
  for (const std::string& name : block_names(s)) sort_columns_by_phase(context, name);
  for (const std::string& name : block_names(s)) sum_in_chunks(context, name);
  choose_layouts(context);
  schedule_each_nest(context, schedule_nest);
}

}  // namespace heddle::topi
