#include "relay/attention/masks.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/rewrite.h"
#include "tir/scalar.h"
#include "topi/rules/patterns.h"

namespace heddle::relay {

using namespace tir;

namespace {

/// Bounds the time spent on one mask.
constexpr int most_opened_elements = 200;
/// A longer formula costs more for each score than a load does.
constexpr int64_t cheap_formula_size = 120;

bool are_equal(Scalar a, Scalar b) { return a.integer == b.integer && a.real == b.real; }

/// The element of a constant whose elements are all the same, or are positions that step evenly along each
/// axis.
std::optional<Expr> as_progression(const Array& array, const Indices& element) {
  const auto is_small = [](int64_t number) { return number > INT32_MIN && number < INT32_MAX; };
  const Scalar first = read_scalar(array, 0);
  const bool may_step = array.dtype() == DType::i64 && is_small(first.integer);
  const std::vector<int64_t>& shape = array.shape();
  Expr formula = constant(array.dtype(), first);
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] == 1) continue;
    const int64_t second = read_scalar(array, stride).integer;
    const int64_t step = may_step && is_small(second) ? second - first.integer : 0;
    for (int64_t i = stride; i < stride * shape[axis]; ++i) {
      Scalar expected = read_scalar(array, i - stride);
      expected.integer += step;
      if (!are_equal(read_scalar(array, i), expected)) return std::nullopt;
    }
    if (step != 0) formula = formula + element[axis] * step;
  }
  return formula;
}

/// An element of constant matrices, as a choice between a band of diagonals and the value in their top right
/// corner, which all outside the band have.
Expr as_band(const Array& array, const Expr& element) {
  const int64_t rows = array.shape().end()[-2];
  const int64_t columns = array.shape().back();
  const auto diagonal_of = [&](int64_t i) { return i % columns - i / columns % rows; };
  const Scalar outside = read_scalar(array, columns - 1);
  Interval band{columns, -rows};
  Scalar inside;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (are_equal(read_scalar(array, i), outside)) continue;
    inside = read_scalar(array, i);
    band = {std::min(band.min, diagonal_of(i)), std::max(band.max, diagonal_of(i))};
  }
  bool is_even = true;
  for (int64_t i = 0; is_even && i < array.size(); ++i)
    is_even =
        diagonal_of(i) < band.min || diagonal_of(i) > band.max || are_equal(read_scalar(array, i), inside);
  const Expr diagonal = element->operands.back() - element->operands.end()[-2];
  const Expr in_band =
      (band.min > 1 - rows ? Expr(band.min) <= diagonal : boolean(true)) && diagonal <= band.max;
  return select(in_band, is_even ? constant(array.dtype(), inside) : element,
                constant(array.dtype(), outside));
}

Tensor pattern_of(const Array& array, const Tensor& stored) {
  return compute("pattern", stored.shape(), [&](const Indices& i) {
    if (array.size() == 0) return stored(i);
    if (const auto progression = as_progression(array, i)) return *progression;
    const bool has_diagonals = i.size() >= 2 && array.shape().back() > 1 && array.shape().end()[-2] > 1;
    return has_diagonals ? as_band(array, stored(i)) : stored(i);
  });
}

/// How surely a score has no weight.
enum class Depth : uint8_t {
  unknown,
  lowest,  ///< It has none beside an ordinary score, but a row of these is weighted evenly.
  infinite,
};

Depth depth_of(const Expr& score) {
  const Scaled scaled = split_factor(score, true);
  const Expr& rest = scaled.rest;
  Depth depth = Depth::unknown;
  if (rest->op == Op::constant) {
    const double floor = rest->dtype == DType::f16 ? -65504 : -1e30;
    if (rest->value.real <= floor) depth = std::isinf(rest->value.real) ? Depth::infinite : Depth::lowest;
  } else if (rest->op == Op::add) {
    depth = std::max(depth_of(rest->operands[0]), depth_of(rest->operands[1]));
  } else if (rest->op == Op::select || rest->op == Op::if_then_else) {
    depth = std::min(depth_of(rest->operands[1]), depth_of(rest->operands[2]));
  }
  return scaled.factor >= (depth == Depth::infinite ? 0 : 1) ? depth : Depth::unknown;
}

Expr without_added_zeros(const Expr& score) {
  return rewrite(score, [](const Expr& part) {
    for (size_t side = 0; part->op == Op::add && is_float(part->dtype) && side < 2; ++side) {
      if (part->operands[side]->op == Op::constant && part->operands[side]->value.real == 0)
        return part->operands[1 - side];
    }
    return part;
  });
}

/// Sets apart the comparisons of indices that leave a score at least that deep when they go one way.
MaskedScore hide(const Expr& score, const Var& key, const Analyzer& known, Depth depth) {
  Substitution outcomes;
  Expr visible = boolean(true);
  visit(score, [&](const Expr& part) {
    if (!slack_of(part) || !uses(part, key)) return;
    for (const bool shows : {true, false}) {
      if (outcomes.contains(part) || depth_of(substitute(score, {{part, boolean(!shows)}})) < depth) continue;
      outcomes[part] = boolean(shows);
      visible = visible && (shows ? part : !part);
    }
  });
  return {without_added_zeros(substitute(score, outcomes)), known.simplify(visible)};
}

/// Whether each row surely has an ordinary score, beside which those of the lowest float get no weight.
bool sees_a_key(const MaskedScore& masked, const Axis& row, const Axis& key, const Analyzer& known) {
  if (!loads_in(masked.score).empty() || uses(masked.score, key.var) || uses(masked.score, row.var))
    return false;
  const std::vector<Expr> witnesses{0, row.var, row.var + key.extent - row.extent, key.extent - 1};
  return std::ranges::any_of(witnesses, [&](const Expr& witness) {
    return known.can_prove(Expr(0) <= witness && witness < key.extent &&
                           substitute(masked.visible, {{key.var, witness}}));
  });
}

}  // namespace

Expr Masks::spelled_out(const Expr& score, const Analyzer& known) {
  int opened = 0;
  const Expr formula = formulas_.open_all(score, known, [&](ValueId value) {
    const Node& node = graph_.nodes[formulas_.producer_of(value).value()];
    // A bad index fails the run, so no element of such a node may go uncomputed.
    return ++opened <= most_opened_elements && !checks_indices(node) && !has_reduction(*node.definition);
  });
  return known.simplify(rewrite(formula, [&](const Expr& part) {
    const auto value = formulas_.value_in(part);
    if (!value || !graph_.values[*value].constant || loads_in(part).size() > 1) return part;
    if (!patterns_.contains(*value))
      patterns_[*value] = pattern_of(*graph_.values[*value].constant, part->buffer);
    const Definition& pattern = *patterns_.at(*value)->definition;
    return substitute(pattern.values[0], pair_up(vars_of(pattern.spatial), part->operands));
  }));
}

MaskedScore Masks::separate(const Expr& score, const Axis& row, const Axis& key, const Analyzer& known,
                            bool finds_hidden) {
  const Expr spelled = spelled_out(score, known);
  MaskedScore masked{without_added_zeros(spelled)};
  if (finds_hidden) {
    masked = hide(spelled, key.var, known, Depth::lowest);
    if (!sees_a_key(masked, row, key, known)) masked = hide(spelled, key.var, known, Depth::infinite);
  }
  const bool loads_a_matrix = std::ranges::any_of(
      loads_in(masked.score), [&](const Expr& load) { return uses(load, row.var) && uses(load, key.var); });
  if (loads_a_matrix || masked.score->tree_size > cheap_formula_size ||
      (topi::is_costly(masked.score) && !topi::is_costly(score)))
    masked.score = score;
  return masked;
}

}  // namespace heddle::relay
