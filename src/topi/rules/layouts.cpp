#include <numeric>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/rewrite.h"
#include "topi/rules/stages.h"
#include "topi/rules/winograd.h"

namespace heddle::topi {

using namespace tir;

namespace {

void choose_layout(const RuleContext& context, const Block& block) {
  Schedule& s = context.s;
  const auto is_free = [&](const Buffer& result) {
    return !contains(s.func().outputs, result) || contains(context.freedoms.internal_outputs, result.name());
  };
  const bool all_free = std::ranges::all_of(written_buffers(block), is_free);
  const auto contraction = match_contraction(block);
  const auto fastest = contraction ? contraction->column : fastest_iterator(context, block, !all_free, false);
  if (!fastest) return;
  for (const Assignment& assignment : all_free ? block.assignments : std::vector<Assignment>{})
    make_innermost(s, assignment.target, *fastest);

  // A reduction along contiguous rows wants its constants as they are, and a contraction packs its own.
  if (contraction ||
      fastest_iterator(context, block, true, true) != fastest_iterator(context, block, true, false))
    return;
  for (const Expr& load : loads_in(block)) {
    if (context.is_constant(load->buffer) && s.layout_of(load->buffer.name()).empty())
      make_innermost(s, load, *fastest);
  }
}

/// A transposed operand has its rows side by side, so each step of the sum would touch a distant cache line.
/// Cut into strips of one vector of rows, it is read in order.
void cut_data_into_strips(const RuleContext& context, const Block& block) {
  Schedule& s = context.s;
  const auto match = match_contraction(block);
  if (!match || match->data->buffer == match->weights->buffer) return;
  const Buffer& data = match->data->buffer;
  const int64_t lanes = context.lanes(block);
  const int64_t row_count = data.rank() < 2 ? 0 : data.shape().back().as_int().value_or(0);
  const Iter& column = *std::ranges::find(block.iters, match->column, &Iter::var);
  const int64_t worth_a_copy = 4 * lanes;
  if (row_count < worth_a_copy || !contains(match->rows, match->data->operands.back()) ||
      typical_size(column.extent) < worth_a_copy ||
      typical_size(data.shape()) * static_cast<int64_t>(size_of(data.dtype())) <= context.target.l2_bytes / 4)
    return;

  const auto producer = writer_of(s, data);
  if (producer && (s.block(*producer).combiner || writes_output(s, s.block(*producer)) ||
                   readers_of(s, *producer).size() > 1))
    return;
  s.transform_layout(producer ? data.name() : s.cache_read(block.name, data.name()),
                     make_index_map(data.rank(), [&](Indices i) {
                       i.insert(i.begin(), floor_div(i.back(), lanes));
                       i.back() = floor_mod(i.back(), lanes);
                       return i;
                     }));
}

}  // namespace

void make_innermost(Schedule& s, const Expr& access, const Var& iterator) {
  const auto axis = index_of(access->operands, iterator);
  if (!axis || first_step(access, iterator) == 1) return;
  std::vector<int> order(access->operands.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + *axis, order.begin() + *axis + 1, order.end());
  s.transform_layout(access->buffer.name(), permutation_map(order));
}

void choose_layouts(const RuleContext& context) {
  if (const auto stages = find_winograd(context.s.func())) lay_out_winograd(context, *stages);
  std::vector<std::string> names = block_names(context.s);
  for (const std::string& settled : winograd_blocks(context.s.func())) std::erase(names, settled);
  for (const std::string& name : names) choose_layout(context, Block(context.s.block(name)));
  for (const std::string& name : names) cut_data_into_strips(context, Block(context.s.block(name)));
}

}  // namespace heddle::topi
