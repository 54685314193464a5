#include "importer/dimensions.h"

#include <unordered_set>

#include "importer/formula.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/printer.h"

namespace heddle::importer {
namespace {

using tir::Expr;
using tir::Linear;
using tir::Op;
using tir::Var;

Expr extent_of(const std::string& name, const SizeRange& range) {
  return range.min == range.max ? Expr(range.min)
                                : tir::make_dim(name, {range.min, range.max}, range.typical);
}

SizeRange range_of(const Expr& extent) {
  const auto [least, most] = tir::Analyzer().bounds(extent);
  const int64_t min = std::clamp<int64_t>(least, 0, largest_range);
  const int64_t max = std::clamp(most, min, largest_range);
  return {min, max, std::clamp(tir::typical_value(extent), min, max)};
}

bool names_only(const Expr& expr, const std::function<bool(const Var&)>& is_allowed) {
  bool holds = true;
  visit(expr, [&](const Expr& part) { holds &= part->op != Op::variable || is_allowed(part); });
  return holds;
}

/// Divides an equation's one side by what all its terms have in common: `6 * a * n - 6 * b * n` gives `a -
/// b`.
Linear without_common_factors(Linear gap, const std::vector<Var>& symbols) {
  const auto divide = [&](const auto& divisor) {
    const auto [quotient, remainder] = divide_terms(gap, divisor);
    if (remainder.terms.empty() && remainder.constant == 0) gap = quotient;
  };
  for (const Var& symbol : symbols) divide(Linear::Term{symbol, 1});
  int64_t least = INT64_MAX;
  for (const Linear::Term& term : gap.terms) least = std::min(least, std::abs(term.coefficient));
  if (!gap.terms.empty()) divide(least);
  return gap;
}

/// What `symbol` is where `gap` is 0, if that is a sum of other extents. A difference would hide that it is
/// never negative, and a constant would overrule the range that the caller gave.
std::optional<Expr> solve_for(const Var& symbol, const Linear& gap) {
  const int64_t sign = gap.coefficient_of(symbol);
  if (std::abs(sign) != 1) return std::nullopt;
  const Linear value = Linear(symbol) - gap * sign;
  const auto is_added = [&](const Linear::Term& term) {
    return term.coefficient > 0 && !uses(term.atom, symbol);
  };
  if (value.terms.empty() || !std::ranges::all_of(value.terms, is_added)) return std::nullopt;
  return value.to_expr();
}

}  // namespace

Dimensions::Dimensions(const std::vector<DeclaredValue>& inputs, const ImportOptions& options)
    : options_(options) {
  for (const DeclaredValue& input : inputs) {
    for (const DeclaredDim& dim : dims_of(input)) {
      if (!dim.size) declare(dim.name);
    }
  }
}

std::vector<DeclaredDim> Dimensions::dims_of(const DeclaredValue& input) const {
  if (const auto value = options_.values.find(input.name); value != options_.values.end())
    return declare_sizes(value->second.shape());
  const auto given = options_.shapes.find(input.name);
  if (given == options_.shapes.end() && !input.shape)
    fail("input \"{}\" has no declared shape, so one must be given", input.name);
  std::vector<DeclaredDim> dims = given != options_.shapes.end() ? given->second : *input.shape;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis].name.empty()) dims[axis].name = name_of_axis(input.name, axis);
  }
  return dims;
}

void Dimensions::declare(const std::string& name) {
  if (extents_.contains(name)) return;
  const SizeRange* range = options_.range_of(name);
  const Expr extent = range != nullptr ? extent_of(name, *range) : tir::make_dim(name);
  extents_[name] = extent;
  if (extent->op == Op::variable) symbols_.push_back(extent);
}

tir::Shape Dimensions::shape_of(const DeclaredValue& input) const {
  return map_to_vector(dims_of(input), [&](const DeclaredDim& dim) {
    return dim.size ? Expr(*dim.size) : extents_.at(dim.name);
  });
}

bool Dimensions::unify(const relay::Graph& graph) {
  bool has_changed = false;
  for (const relay::Node& node : graph.nodes) {
    const auto* require = node.as<relay::Require>();
    if (require == nullptr) continue;
    for (const Expr& stated : conjuncts(require->condition)) {
      const Expr part = simplify(substitute(stated, replaced_));
      if (part->op != Op::eq || !std::ranges::all_of(part->operands, tir::is_index)) continue;
      if (is_decided(part)) has_changed |= solve(part->operands[0], part->operands[1]);
    }
  }
  return has_changed;
}

bool Dimensions::solve(const Expr& left, const Expr& right) try {
  const Linear gap = without_common_factors(Linear(left) - Linear(right), symbols_);
  // The names that stay are the caller's, and then those that come first.
  std::vector<Var> candidates(symbols_.rbegin(), symbols_.rend());
  std::ranges::stable_partition(candidates, [&](const Var& symbol) { return !is_given(symbol); });
  for (const Var& symbol : candidates) {
    const std::optional<Expr> value = solve_for(symbol, gap);
    if (!value) continue;
    if ((*value)->op == Op::variable) return merge(symbol, *value);
    replace(symbol, *value);
    return true;
  }
  return false;
} catch (const tir::CoefficientOverflow&) {
  return false;
}

bool Dimensions::merge(const Var& dropped, const Var& kept) {
  Expr both = kept;
  if (is_given(dropped)) {
    const int64_t min = std::max(dropped->range.min, kept->range.min);
    const int64_t max = std::min(dropped->range.max, kept->range.max);
    if (min > max) return false;
    const int64_t typical = kept->typical != 0 ? kept->typical : dropped->typical;
    both = extent_of(kept->name, {min, max, typical == 0 ? 0 : std::clamp(typical, min, max)});
    if (both->op == Op::variable) symbols_.insert(std::ranges::find(symbols_, kept), both);
    replace(kept, both);
  }
  replace(dropped, both);
  return true;
}

void Dimensions::replace(const Var& symbol, const Expr& value) {
  const tir::Substitution change{{symbol, value}};
  for (auto& [name, extent] : extents_) extent = simplify(substitute(extent, change));
  for (auto& [old_symbol, extent] : replaced_) extent = simplify(substitute(extent, change));
  replaced_[symbol] = value;
  std::erase(symbols_, symbol);
}

bool Dimensions::is_decided(const Expr& condition) const {
  return names_only(condition, [&](const Var& symbol) { return contains(symbols_, symbol); });
}

void Dimensions::check_first(relay::Graph& graph) const {
  std::vector<relay::Node> checks = range_checks();
  std::unordered_set<Expr> checked;
  std::vector<relay::Node> others;
  for (relay::Node& node : graph.nodes) {
    const auto* require = node.as<relay::Require>();
    if (require == nullptr || !is_decided(require->condition)) {
      others.push_back(std::move(node));
    } else if (checked.insert(require->condition).second) {
      checks.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(checks);
  std::ranges::move(others, std::back_inserter(graph.nodes));
}

std::vector<relay::Node> Dimensions::range_checks() const {
  std::vector<relay::Node> checks;
  for (const auto& [name, extent] : extents_) {
    const auto given = options_.dims.find(name);
    if (given == options_.dims.end()) continue;
    const auto& [min, max, typical] = given->second;
    const Expr is_inside = simplify(min <= extent && extent <= max);
    if (is_inside.as_int() == 1) continue;
    const std::string message = fmt::format(
        "dimension \"{}\" is outside the range {}..{} that the module was compiled for", name, min, max);
    checks.push_back({.op = "require", .action = relay::Require{is_inside, message}});
  }
  return checks;
}

SizeRanges Dimensions::implied_by(const SizeRanges& given) const {
  tir::Substitution bounded;
  for (const auto& [name, extent] : extents_) {
    if (extent->op == Op::variable && given.contains(name))
      bounded.try_emplace(extent, extent_of(name, given.at(name)));
  }
  const ExtentLookup bounded_extent = [&](const std::string& name) -> std::optional<Expr> {
    if (given.contains(name)) return extent_of(name, given.at(name));
    const auto extent = extents_.find(name);
    const auto is_bounded = [&](const Var& symbol) { return bounded.contains(symbol); };
    if (extent == extents_.end() || !names_only(extent->second, is_bounded)) return std::nullopt;
    return simplify(substitute(extent->second, bounded));
  };
  // The text comes second because it can be false: "past_sequence_length + 1" often grows by a whole prompt.
  for (const auto& [name, extent] : extents_) {
    if (extent->op != Op::variable || bounded.contains(extent)) continue;
    if (const auto formula = read_formula(name, bounded_extent)) bounded[extent] = *formula;
  }
  SizeRanges implied;
  for (const auto& [name, extent] : extents_) {
    if (given.contains(name)) continue;
    if (const auto value = bounded_extent(name)) implied[name] = range_of(*value);
  }
  return implied;
}

}  // namespace heddle::importer
