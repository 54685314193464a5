#include "tir/region.h"

#include <algorithm>

#include "support/math.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// The indices from `base + low` to `base + high`, where only `base` depends on outer loops.
struct Span {
  Linear base;
  int64_t low = 0;
  int64_t high = 0;
};

std::optional<Span> span_of(const Expr& index, const std::vector<Var>& inner, const Analyzer& known);

std::optional<Span> span_of_atom(const Expr& atom, const std::vector<Var>& inner, const Analyzer& known) {
  if (!uses_any(atom, inner) && loads_in(atom).empty()) return Span{Linear(atom)};
  const Interval range = known.bounds(atom);
  if (range.min < INT32_MIN || range.max > INT32_MAX) return std::nullopt;
  if (atom->op == Op::floor_div && atom->operands[1].as_int() > 0) {
    const int64_t divisor = atom->operands[1].int_value();
    const auto dividend = span_of(atom->operands[0], inner, known);
    const int64_t width = dividend ? heddle::ceil_div(dividend->high - dividend->low, divisor) : INT64_MAX;
    if (width < range.max - range.min) {
      return Span{Linear(known.simplify(floor_div((dividend->base + dividend->low).to_expr(), divisor))), 0,
                  width};
    }
  }
  return Span{0, range.min, range.max};
}

std::optional<Span> span_of(const Expr& index, const std::vector<Var>& inner, const Analyzer& known) {
  if (!is_index(index)) return std::nullopt;
  const Linear sum(index);
  Span total{0, sum.constant, sum.constant};
  for (const auto& [atom, coefficient] : sum.terms) {
    const auto part = span_of_atom(atom, inner, known);
    if (!part) return std::nullopt;
    total.base = total.base + part->base * coefficient;
    total.low += coefficient * (coefficient > 0 ? part->low : part->high);
    total.high += coefficient * (coefficient > 0 ? part->high : part->low);
  }
  return total;
}

std::optional<Span> hull(const Span& a, const Span& b) {
  const Linear shift = b.base - a.base;
  if (!shift.terms.empty()) return std::nullopt;
  return Span{a.base, std::min(a.low, b.low + shift.constant), std::max(a.high, b.high + shift.constant)};
}

Range touched_range(size_t axis, const Expr& extent, const std::vector<Access>& accesses,
                    const Analyzer& outer) {
  std::optional<Span> all;
  bool is_tile = true;
  for (const Access& access : accesses) {
    Analyzer known = outer;
    for (const Axis& loop : access.loops) {
      known.bind(loop.var, loop.extent);
      is_tile &= loop.extent.as_int() || !uses(access.indices[axis], loop.var);
    }
    const auto span = span_of(known.simplify(access.indices[axis]), vars_of(access.loops), known);
    all = all && span ? hull(*all, *span) : span;
    if (!all) break;
  }
  if (!all) return {0, extent};
  const int64_t width = all->high - all->low + 1;
  // A tile keeps a constant size even where it covers all of a symbolic axis.
  if (const int64_t most = outer.bounds(extent).max; width >= most) return {0, is_tile ? most : extent};
  return {(all->base + all->low).to_expr(), width};
}

}  // namespace

Region touched_region(const Buffer& buffer, const std::vector<Access>& accesses, const Analyzer& outer) {
  Region region;
  for (const Expr& extent : buffer.shape())
    region.push_back(touched_range(region.size(), extent, accesses, outer));
  return region;
}

}  // namespace heddle::tir
