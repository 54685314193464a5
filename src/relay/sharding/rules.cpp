#include "relay/sharding/rules.h"

#include <numeric>
#include <tuple>

#include "support/containers.h"
#include "topi/rules/patterns.h"
#include "topi/tensor.h"

namespace heddle::relay::sharding {
namespace {

using Factors = std::vector<size_t>;
using topi::typical_size;

size_t add_factor(Rule& rule, int64_t size) {
  rule.factors.push_back({size});
  return rule.factors.size() - 1;
}

/// Gives a factor of its own to each dimension that has none.
void add_private_factors(Rule& rule, TensorFactors& tensor, const tir::Shape& shape) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (tensor[dim].empty()) tensor[dim] = {add_factor(rule, typical_size(shape[dim]))};
  }
}

/// One side of a reshape, as its factors are peeled off from the major end.
class ShapeWalk {
 public:
  explicit ShapeWalk(const tir::Shape& shape) : factors(shape.size()), shape_(shape) { enter(0); }

  bool is_done() const { return dim_ == shape_.size(); }
  tir::Expr rest() const { return rest_; }
  const tir::Expr& taken() const { return taken_; }

  void take(size_t factor, const tir::Expr& size) {
    factors[dim_].push_back(factor);
    taken_ = taken_ * size;
    if (size == rest_) return enter(dim_ + 1);
    rest_ = floor_div(rest_, size);
  }

  TensorFactors factors;

 private:
  void enter(size_t dim) {
    for (dim_ = dim; !is_done() && topi::is_one(shape_[dim_]);) ++dim_;
    if (!is_done()) rest_ = shape_[dim_];
  }

  const tir::Shape& shape_;
  size_t dim_ = 0;
  tir::Expr rest_;
  tir::Expr taken_ = 1;
};

void take_private(Rule& rule, ShapeWalk& side, const tir::Expr& size) {
  side.take(add_factor(rule, typical_size(size)), size);
}

/// Moves the side that is behind to where both have covered equally many elements, if its dimension reaches
/// there. Otherwise it leaves what the two dimensions may yet share.
void catch_up(Rule& rule, ShapeWalk& a, ShapeWalk& b) {
  const bool is_a_behind = typical_size(a.taken()) <= typical_size(b.taken());
  ShapeWalk& behind = is_a_behind ? a : b;
  const ShapeWalk& ahead = is_a_behind ? b : a;
  const auto sizes = tir::constant_sizes({behind.taken(), behind.rest(), ahead.taken(), ahead.rest()});
  if (!sizes) return take_private(rule, behind, behind.rest());
  const auto [taken, rest, goal, other_rest] = std::tuple((*sizes)[0], (*sizes)[1], (*sizes)[2], (*sizes)[3]);
  const bool reaches = goal % taken == 0 && rest % (goal / taken) == 0;
  const int64_t size = reaches ? goal / taken : rest / std::gcd(rest, other_rest);
  take_private(rule, behind, size > 1 ? size : rest);
}

Rule reshape_rule(const tir::Shape& from, const tir::Shape& to) {
  Rule rule;
  ShapeWalk source(from);
  ShapeWalk result(to);
  while (!source.is_done() && !result.is_done()) {
    tir::Expr shared = source.rest() == result.rest() ? source.rest() : 1;
    if (source.rest().as_int() && result.rest().as_int())
      shared = std::gcd(source.rest().int_value(), result.rest().int_value());
    if (!topi::is_same_extent(source.taken(), result.taken())) {
      catch_up(rule, source, result);
    } else if (topi::is_one(shared)) {
      take_private(rule, source, source.rest());
      take_private(rule, result, result.rest());
    } else {
      const size_t factor = add_factor(rule, typical_size(shared));
      source.take(factor, shared);
      result.take(factor, shared);
    }
  }
  for (ShapeWalk* side : {&source, &result}) {
    while (!side->is_done()) take_private(rule, *side, side->rest());
  }
  add_private_factors(rule, source.factors, from);
  add_private_factors(rule, result.factors, to);
  rule.operands = {source.factors};
  rule.result = result.factors;
  return rule;
}

bool follows(const Operand& operand, size_t iterator) {
  return std::ranges::any_of(operand.indices, [&](const std::optional<Affine>& index) {
    return index && std::ranges::count(index->terms, iterator, &Affine::Term::iterator) != 0;
  });
}

class RuleReader {
 public:
  explicit RuleReader(const Stage& stage) : stage_(stage) {
    for (size_t i = 0; i < stage.iterators.size(); ++i) {
      rule_.factors.push_back({typical_size(stage.iterators[i].extent), i < stage.rank});
      if (i < stage.rank) rule_.result.push_back({i});
    }
    for (const Operand& operand : stage.operands) rule_.operands.push_back(factors_of(operand));
  }

  Rule take() { return std::move(rule_); }

 private:
  TensorFactors factors_of(const Operand& operand) {
    TensorFactors tensor;
    Factors used;  // A diagonal reads two dimensions at one iterator.
    for (size_t dim = 0; dim < operand.indices.size(); ++dim) {
      const Factors factors = factors_of(operand, dim);
      const bool is_repeat = std::ranges::find_first_of(factors, used) != factors.end();
      tensor.push_back(is_repeat ? Factors() : factors);
      used = concatenate(std::move(used), factors);
    }
    add_private_factors(rule_, tensor, operand.buffer.shape());
    return tensor;
  }

  Factors factors_of(const Operand& operand, size_t dim) {
    const std::optional<Affine>& index = operand.indices[dim];
    if (!index) return {};
    if (index->terms.empty()) return unit_factor(operand, dim);
    Factors iterators = map_to_vector(index->terms, &Affine::Term::iterator);
    if (stage_.is_direct(operand, dim)) return iterators;
    if (iterators.size() == 1) {
      rule_.factors[iterators[0]].passes_through = false;
      return iterators;
    }
    const int64_t size = typical_size(operand.buffer.shape()[dim]);
    const auto [position, tap] = std::ranges::minmax(iterators);
    if (iterators.size() == 2 && position < stage_.rank && tap >= stage_.rank &&
        !is_read_elsewhere(position, operand))
      return window_factors(position, is_read_elsewhere(tap, operand) ? Factors{tap} : Factors(), size);
    return digit_factors(*index, size);
  }

  /// Broadcasting reads a dimension of size 1 at index 0, even where the result's has size 1 as well.
  Factors unit_factor(const Operand& operand, size_t dim) const {
    if (dim + stage_.rank < operand.indices.size()) return {};
    const size_t aligned = dim + stage_.rank - operand.indices.size();
    const bool is_equal =
        topi::is_one(operand.buffer.shape()[dim]) && topi::is_one(stage_.iterators[aligned].extent);
    return is_equal && !follows(operand, aligned) ? Factors{aligned} : Factors();
  }

  /// The larger of the positions and the taps is major, and the other gets what is left of the size.
  Factors window_factors(size_t position, const Factors& taps, int64_t size) {
    rule_.factors[position].passes_through = false;
    if (taps.empty() && rule_.factors[position].size == 1) return {position};
    Factors factors = concatenate({position}, taps);
    std::ranges::stable_sort(factors, std::greater(),
                             [&](size_t factor) { return rule_.factors[factor].size; });
    Factors kept;
    for (const size_t factor : factors) {
      const int64_t part = std::min(size, rule_.factors[factor].size);
      if (part <= 1) continue;
      rule_.factors[factor].size = part;
      kept.push_back(factor);
      size /= part;
    }
    return kept;
  }

  /// The iterators, if they are the digits of the index, as a group and a channel within it are.
  Factors digit_factors(const Affine& index, int64_t size) const {
    Factors digits;
    for (const auto& [iterator, coefficient] : index.terms) {
      if (rule_.factors[iterator].size == 1) continue;
      if (coefficient * rule_.factors[iterator].size != size) return {};
      digits.push_back(iterator);
      size = coefficient;
    }
    return index.offset == 0 && size == 1 ? digits : Factors();
  }

  bool is_read_elsewhere(size_t iterator, const Operand& reader) const {
    return std::ranges::any_of(stage_.operands, [&](const Operand& operand) {
      return &operand != &reader && follows(operand, iterator);
    });
  }

  const Stage& stage_;
  Rule rule_;
};

}  // namespace

Rule derive_rule(const Stage& stage) {
  if (stage.kind != StageKind::reshape) return RuleReader(stage).take();
  return reshape_rule(stage.operands[0].buffer.shape(), extents_of(stage.iterators));
}

Rule elementwise_rule(const tir::Shape& shape, size_t operands) {
  Rule rule{.result = TensorFactors(shape.size())};
  add_private_factors(rule, rule.result, shape);
  rule.operands.assign(operands, rule.result);
  return rule;
}

Rule row_rule(const std::vector<tir::Buffer>& operands, const tir::Buffer& result, size_t row_axes) {
  Rule rule = elementwise_rule(result.shape(), operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    rule.operands[i].resize(row_axes);
    rule.operands[i].resize(operands[i].rank());
    add_private_factors(rule, rule.operands[i], operands[i].shape());
  }
  return rule;
}

Projection project(const Rule& rule, const TensorFactors& tensor, const std::vector<Axes>& dims) {
  Projection projection{std::vector<Axes>(rule.factors.size()), dims};
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    Axes& rest = projection.overflow[dim];
    for (const size_t factor : tensor[dim]) {
      Axes& axes = projection.by_factor[factor];
      if (factor == tensor[dim].back()) {
        axes.swap(rest);
        break;
      }
      std::tie(axes, rest) = split_at_divisor(rest, rule.factors[factor].size);
      if (ways_of(axes) < rule.factors[factor].size) break;
    }
  }
  return projection;
}

Axes join_factors(const Rule& rule, const std::vector<size_t>& dim, const std::vector<Axes>& by_factor) {
  Axes axes;
  for (const size_t factor : dim) {
    append(axes, by_factor[factor]);
    if (ways_of(by_factor[factor]) < rule.factors[factor].size) break;
  }
  return axes;
}

}  // namespace heddle::relay::sharding
