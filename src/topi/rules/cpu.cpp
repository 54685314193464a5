#include "topi/rules/cpu.h"

#include "support/containers.h"
#include "tir/compute.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

std::vector<std::string> schedule_nest(const RuleContext& context, const std::string& last,
                                       const std::vector<std::string>& unplaced) {
  Schedule& s = context.s;
  const bool is_anchor = is_tiled(context, s.block(last));
  const auto anchor = is_anchor ? last : anchor_of(context, s.block(last), unplaced, is_tiled);
  if (!anchor) return schedule_rows(context, last, unplaced);
  const std::string follower = is_anchor ? s.cache_write(last) : last;
  if (match_contraction(s.block(*anchor)))
    return concatenate(schedule_contraction(context, *anchor, follower), {*anchor});
  schedule_window(context, *anchor, follower);
  return {*anchor};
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
  inline_stages(context);
  for (const std::string& name : block_names(s)) sum_in_chunks(context, name);
  choose_layouts(context);
  schedule_each_nest(context, schedule_nest);
}

}  // namespace heddle::topi
