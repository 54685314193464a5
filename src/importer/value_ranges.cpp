#include "importer/value_ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/analyzer.h"
#include "tir/compute.h"
#include "tir/rewrite.h"
#include "tir/scalar.h"

namespace heddle::importer {
namespace {

using relay::ValueId;
using tir::Expr;
using tir::Op;
using Span = ValueRanges::Span;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Span anything{-infinity, infinity};
/// Larger constants are weights, whose bounds say nothing about a size.
constexpr int64_t most_scanned_elements = 4096;

Span hull(Span a, Span b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }
Span negated(Span a) { return {-a.max, -a.min}; }
Span sum(Span a, Span b) { return {a.min + b.min, a.max + b.max}; }

Span product(Span a, Span b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [min, max] =
      std::minmax({times(a.min, b.min), times(a.min, b.max), times(a.max, b.min), times(a.max, b.max)});
  return {min, max};
}

Span span_of(tir::Interval range) {
  return {range.min == INT64_MIN ? -infinity : static_cast<double>(range.min),
          range.max == INT64_MAX ? infinity : static_cast<double>(range.max)};
}

Span span_of(DType dtype, tir::Scalar value) {
  if (!is_float(dtype)) return span_of(tir::Interval{value.integer, value.integer});
  return std::isnan(value.real) ? anything : Span{value.real, value.real};
}

/// The limits of wide integers are no bound that a size could use.
Span span_of(DType dtype) {
  if (is_float(dtype)) return anything;
  const auto least = static_cast<double>(tir::lowest(dtype).int_value());
  if (size_of(dtype) >= 4) return {least == 0 ? 0 : -infinity, infinity};
  return {least, static_cast<double>(tir::highest(dtype).int_value())};
}

Span span_of(const relay::Value& value) {
  if (!value.constant || value.constant->size() == 0 || value.constant->size() > most_scanned_elements)
    return span_of(value.dtype);
  Span all{infinity, -infinity};
  for (int64_t i = 0; i < value.constant->size(); ++i)
    all = hull(all, span_of(value.dtype, tir::read_scalar(*value.constant, i)));
  return all;
}

/// Allows for the rounding of floats, and for integers that wrap.
Span stored_as(DType dtype, Span exact) {
  if (!(exact.min <= exact.max)) return span_of(dtype);
  if (is_float(dtype)) {
    const double error = is_half(dtype) ? 0x1p-7 : 0x1p-22;
    return {exact.min * (exact.min < 0 ? 1 + error : 1 - error),
            exact.max * (exact.max < 0 ? 1 - error : 1 + error)};
  }
  const Span all = span_of(dtype);
  return exact.min < all.min || exact.max > all.max ? all
                                                    : Span{std::trunc(exact.min), std::trunc(exact.max)};
}

/// Before the result is rounded to its type.
Span apply_exactly(Op op, Span a, Span b) {
  const Span quotient = b.min > 0 || b.max < 0 ? product(a, {1 / b.max, 1 / b.min}) : anything;
  switch (op) {
    case Op::add: return sum(a, b);
    case Op::sub: return sum(a, negated(b));
    case Op::mul: return product(a, b);
    case Op::div: return stored_as(DType::f64, quotient);
    case Op::floor_div: return {std::floor(quotient.min) - 1, std::ceil(quotient.max)};
    case Op::floor_mod: return b.min >= 0 ? Span{0, std::max(b.max - 1, 0.0)} : anything;
    case Op::rem: return b.min >= 0 ? Span{a.min >= 0 ? 0 : -b.max, b.max} : anything;
    case Op::min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::neg: return negated(a);
    case Op::abs: return {std::max({a.min, -a.max, 0.0}), std::max(-a.min, a.max)};
    case Op::floor: return {std::floor(a.min), std::floor(a.max)};
    case Op::ceil: return {std::ceil(a.min), std::ceil(a.max)};
    case Op::round: return {std::nearbyint(a.min), std::nearbyint(a.max)};
    case Op::sqrt: return {0, std::sqrt(a.max)};
    case Op::exp: return {0, std::exp(a.max)};
    case Op::erf:
    case Op::sin:
    case Op::cos:
    case Op::tanh: return {-1, 1};
    case Op::checked_index: return {0, std::max(b.max - 1, 0.0)};
    default: return anything;
  }
}

/// Takes the blocks of one definition in order.
class BlockBounder {
 public:
  Span& operator[](const tir::Buffer& buffer) { return buffers_[buffer]; }

  void add(const tir::Block& block) {
    const tir::Analyzer indices(axes_of(block));
    const Span terms =
        span_of(indices.bounds(element_count(extents_of(axes_of(block, tir::IterKind::reduction)))));
    for (size_t i = 0; i < block.assignments.size(); ++i) {
      const auto& [target, value] = block.assignments[i];
      const Span each = evaluate(value, indices);
      buffers_[target->buffer] = block.combiner ? merged(*block.combiner, i, each, terms) : each;
    }
  }

 private:
  Span merged(const tir::Combiner& combiner, size_t part, Span each, Span terms) {
    const Expr& formula = combiner.merged[part];
    if (is_sum(combiner)) return stored_as(formula->dtype, product(each, terms));
    if (formula->op != Op::min && formula->op != Op::max && formula->op != Op::select)
      return span_of(formula->dtype);
    // Only a plain minimum or maximum is defined with no terms.
    const bool may_be_identity = terms.min <= 0 && combiner.merged.size() == 1;
    return may_be_identity ? hull(each, evaluate(combiner.identity[part], {})) : each;
  }

  Span evaluate(const Expr& expr, const tir::Analyzer& indices) {
    std::unordered_map<Expr, Span> spans;
    visit(expr, [&](const Expr& part) {
      const auto operands =
          map_to_vector(part->operands, [&](const Expr& operand) { return spans.at(operand); });
      spans[part] = is_index(part) ? span_of(indices.bounds(part)) : combine(part, operands);
    });
    return spans.at(expr);
  }

  Span combine(const Expr& part, const std::vector<Span>& x) const {
    switch (part->op) {
      case Op::constant: return span_of(part->dtype, part->value);
      case Op::variable: return span_of(part->dtype);
      case Op::load: return buffers_.at(part->buffer);
      case Op::select:
      case Op::if_then_else: return hull(x[1], x[2]);
      case Op::cast: {
        if (part->dtype == DType::boolean) return {0, 1};
        const bool may_be_nan = is_float(part->operands[0]->dtype) && !is_float(part->dtype);
        return stored_as(part->dtype, may_be_nan ? hull(x[0], {0, 0}) : x[0]);
      }
      default: return stored_as(part->dtype, apply_exactly(part->op, x.front(), x.back()));
    }
  }

  std::unordered_map<tir::Buffer, Span> buffers_;
};

}  // namespace

tir::Interval ValueRanges::of(ValueId value) {
  for (std::vector<ValueId> wanted = {value}; !wanted.empty();) {
    const ValueId id = wanted.back();
    const relay::Node* node = known_.producer_of(id);
    if (spans_.contains(id) || node == nullptr || !is_computed(*node)) {
      if (!spans_.contains(id)) spans_[id] = span_of(graph_.values[id]);
      wanted.pop_back();
      continue;
    }
    std::ranges::copy_if(node->inputs, std::back_inserter(wanted),
                         [&](ValueId input) { return !spans_.contains(input); });
    if (wanted.back() == id) add_results(*node);
  }
  constexpr double exact_limit = 0x1p53;
  const auto [min, max] = spans_.at(value);
  return {std::abs(min) < exact_limit ? static_cast<int64_t>(min) : INT64_MIN,
          std::abs(max) < exact_limit ? static_cast<int64_t>(max) : INT64_MAX};
}

void ValueRanges::add_results(const relay::Node& node) {
  const tir::Func& func = *node.definition;
  BlockBounder bounder;
  for (size_t i = 0; i < node.inputs.size(); ++i) bounder[func.inputs[i]] = spans_.at(node.inputs[i]);
  for (const tir::Block* block : blocks_in(func.body)) bounder.add(*block);
  for (size_t i = 0; i < node.outputs.size(); ++i) spans_[node.outputs[i]] = bounder[func.outputs[i]];
}

}  // namespace heddle::importer
