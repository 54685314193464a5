// Deciding which stages share a nest of loops, on any target.

#include "support/containers.h"
#include "tir/compute.h"
#include "tir/rewrite.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

bool can_schedule(const Schedule& s) {
  return std::ranges::none_of(blocks_in(s.func().body), [](const Block* block) {
    return std::ranges::any_of(block->iters, [](const Iter& iter) {
      return iter.kind == IterKind::opaque || iter.extent.as_int() == 0;
    });
  });
}

void schedule_each_nest(const RuleContext& context, NestRule rule, const std::vector<std::string>& done) {
  std::vector<std::string> unplaced = block_names(context.s);
  std::erase_if(unplaced, [&](const std::string& name) { return contains(done, name); });
  while (!unplaced.empty()) {
    const std::string last = unplaced.back();
    unplaced.pop_back();
    for (const std::string& placed : rule(context, last, unplaced)) std::erase(unplaced, placed);
  }
}

std::optional<std::string> anchor_of(const RuleContext& context, const Block& last,
                                     const std::vector<std::string>& unplaced,
                                     bool (*is_tiled)(const RuleContext&, const Block&)) {
  if (last.combiner) return std::nullopt;
  for (size_t i = unplaced.size(); i-- > 0;) {
    const Block& block = context.s.block(unplaced[i]);
    if (!is_tiled(context, block) || writes_output(context.s, block) ||
        readers_of(context.s, block.name) != std::vector{last.name})
      continue;
    std::vector<Expr> loads = loads_in(last);
    std::erase_if(loads, [&](const Expr& load) { return !contains(written_buffers(block), load->buffer); });
    const Shape& shape = loads[0]->buffer.shape();
    const bool reads_one_element =
        std::ranges::all_of(loads, [&](const Expr& load) { return load->operands == loads[0]->operands; });
    const bool others_are_ready = std::ranges::none_of(
        std::span(unplaced).subspan(i + 1),
        [&](const std::string& later) { return contains(readers_of(context.s, later), last.name); });
    if (reads_one_element && others_are_ready &&
        invert(axes_of(last), loads[0]->operands, shape, vars_of(make_axes("p", shape))))
      return block.name;
  }
  return std::nullopt;
}

std::vector<std::string> row_producers(const Schedule& s, const std::string& last, const AxisTrace& trace,
                                       const std::vector<std::string>& unplaced) {
  std::vector<std::string> members{last};
  for (size_t i = unplaced.size(); i-- > 0;) {
    const Block& block = s.block(unplaced[i]);
    const auto follows_rows = [&](const Buffer& result) {
      const auto map = trace.maps.find(result);
      return map == trace.maps.end() ||
             std::ranges::all_of(trace.rows, [&](size_t row) { return map->second[row].has_value(); });
    };
    const std::vector<std::string> readers = readers_of(s, block.name);
    if (!readers.empty() && !writes_output(s, block) && !match_contraction(block) &&
        std::ranges::all_of(written_buffers(block), follows_rows) &&
        std::ranges::all_of(readers, [&](const std::string& reader) { return contains(members, reader); })) {
      members.push_back(block.name);
    }
  }
  members.erase(members.begin());
  return members;
}

}  // namespace heddle::topi
