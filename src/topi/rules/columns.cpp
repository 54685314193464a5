// Renumbering the columns of a contraction, so that they make whole vectors for it and for its reader.

#include <algorithm>
#include <bit>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// What the first index that uses `var` moves by with it.
int64_t stride_along_axis(const Expr& load, const Var& var) {
  const auto index = std::ranges::find_if(load->operands, [&](const Expr& one) { return uses(one, var); });
  return index == load->operands.end() ? 0 : stride_of(simplify(*index), var).value_or(0);
}

}  // namespace

void join_narrow_groups(const RuleContext& context, const std::string& name) {
  const Block& block = context.s.block(name);
  const auto match = match_contraction(block);
  if (!match || !slides_window(block) || !context.is_constant(match->weights->buffer)) return;
  const size_t column = *index_of(vars_of(axes_of(block)), match->column);
  if (column == 0 || !contains(match->batch, block.iters[column - 1].var)) return;
  const Iter& group = block.iters[column - 1];
  const int64_t filters = block.iters[column].extent.as_int().value_or(0);
  const int64_t channels = stride_along_axis(match->data, group.var);
  const int64_t lanes = context.lanes(block);
  if (!std::has_single_bit<uint64_t>(filters) || !std::has_single_bit<uint64_t>(channels) ||
      filters >= lanes || channels > 2 * filters || filters * group.extent.as_int().value_or(0) <= lanes)
    return;
  context.s.reindex(name, make_index_map(static_cast<int>(block.iters.size()), [&](Indices i) {
                      i[column] = i[column - 1] * filters + i[column];
                      i.erase(i.begin() + column - 1);
                      return i;
                    }));
}

void sort_columns_by_phase(const RuleContext& context, const std::string& name) {
  Schedule& s = context.s;
  const Block& block = s.block(name);
  const auto match = match_contraction(block);
  const std::vector<std::string> readers = readers_of(s, name);
  if (!match || !context.is_constant(match->weights->buffer) || readers.size() != 1 ||
      writes_output(s, block))
    return;
  const Block& reader = s.block(readers[0]);
  const std::vector<Expr> loads = loads_in(reader);
  const Expr load =
      *std::ranges::find(loads, written_buffers(block)[0], [](const Expr& one) { return one->buffer; });
  const size_t column = *index_of(vars_of(axes_of(block)), match->column);
  const int64_t columns = block.iters[column].extent.as_int().value_or(0);
  if (reader.combiner || !is_index(load->operands[column])) return;

  const Linear index(Analyzer(axes_of(reader)).simplify(load->operands[column]));
  const auto is_iterator = [](const Linear::Term& term) { return term.atom->op == Op::variable; };
  if (std::ranges::count_if(index.terms, is_iterator) != 1) return;
  const int64_t phases = std::ranges::find_if(index.terms, is_iterator)->coefficient;
  if (phases < 2 || columns == 0 || columns % (phases * context.lanes(block)) != 0) return;
  s.reindex(name, make_index_map(static_cast<int>(block.iters.size()), [&](Indices i) {
              i[column] = floor_mod(i[column], phases) * (columns / phases) + floor_div(i[column], phases);
              return i;
            }));
}

}  // namespace heddle::topi
