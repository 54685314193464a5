#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"
#include "topi/rules/stages.h"
#include "topi/winograd.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// Keeps formulas printable, when a chain such as repeated squaring doubles them at each link.
constexpr int64_t max_formula_size = 4000;

/// A contraction's inner loop can afford nothing but loads at a fixed stride.
bool suits_contraction(const RuleContext& context, const Block& reader, const Expr& load,
                       const Expr& inlined) {
  if (inlined->op != Op::load || loads_in(inlined).size() != 1) return false;
  // Other weights are copied into panels anyway, and this stage can be that copy.
  if (load == match_contraction(reader)->weights) return context.is_constant(inlined->buffer);
  const Expr position =
      Analyzer(axes_of(reader)).simplify(flatten_indices(inlined->operands, inlined->buffer.shape()));
  return std::ranges::all_of(axes_of(reader, IterKind::reduction),
                             [&](const Axis& axis) { return stride_of(position, axis.var).has_value(); });
}

/// A producer that ignores one of its axes would take a gather's check of that index away with it.
bool keeps_checks(const Block& reader, const Expr& load, const Expr& inlined) {
  const Analyzer known(axes_of(reader));
  bool keeps = true;
  visit(load, [&](const Expr& part) {
    keeps &= part->op != Op::checked_index || uses(known.simplify(inlined), known.simplify(part));
  });
  return keeps;
}

bool should_inline(const RuleContext& context, const Block& block) {
  if (block.combiner || block.assignments.size() != 1 || writes_output(context.s, block) ||
      !axes_of(block, IterKind::opaque).empty())
    return false;
  const auto& [target, formula] = block.assignments[0];
  const bool is_free = is_movement(formula);
  // A GPU thread keeps its part of a row in registers, where its compiler merges what is repeated.
  const bool is_gpu = context.target.is_gpu();
  int reads = 0;
  for (const std::string& name : readers_of(context.s, block.name)) {
    const Block& reader = context.s.block(name);
    const bool repeats = typical_size(extents_of(axes_of(reader))) > typical_size(target->buffer.shape()) * 2;
    if (!is_free && repeats && ((is_costly(formula) && !is_gpu) || slides_window(reader))) return false;
    // A window's taps are unrolled, so a choice among several buffers would be repeated for each.
    if (slides_window(reader) && loads_in(formula).size() > 1) return false;

    Substitution inlined;
    for (const Expr& load : loads_in(reader)) {
      if (load->buffer != target->buffer) continue;
      inlined[load] = substitute(formula, pair_up(target->operands, load->operands));
      if (match_contraction(reader) && (is_gpu || !suits_contraction(context, reader, load, inlined[load])))
        return false;
      if (!keeps_checks(reader, load, inlined[load])) return false;
      ++reads;
    }
    for (const Assignment& assignment : reader.assignments) {
      if (substitute(assignment.value, inlined)->tree_size > max_formula_size) return false;
    }
  }
  return is_free || is_gpu || reads <= 1;
}

}  // namespace

void inline_stages(const RuleContext& context, const std::vector<std::string>& kept) {
  // Consumers go first, so that the two sides of a diamond have met when its top is considered.
  std::vector<std::string> names = block_names(context.s);
  std::ranges::reverse(names);
  for (const std::string& kept : winograd_blocks(context.s.func())) std::erase(names, kept);
  for (const std::string& name : names) {
    if (!contains(kept, name) && should_inline(context, context.s.block(name)))
      context.s.compute_inline(name);
  }
}

}  // namespace heddle::topi
