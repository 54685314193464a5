#include "relay/autodiff/terms.h"

#include "relay/autodiff/stages.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/autodiff/derivatives.h"
#include "tir/extents.h"

namespace heddle::relay {

using namespace tir;

namespace {

bool merges_with(const Combiner& combiner, Op op) {
  return combiner.merged.size() == 1 &&
         combiner.merged[0] == apply(op, {combiner.left[0], combiner.right[0]});
}

Expr element_of(const Tensor& stage) { return stage(vars_of(stage->definition->spatial)); }

/// The element of another reduction over the same axes.
Expr reduce_alike(const std::string& name, const Definition& definition, const Combiner& combiner,
                  const Expr& term) {
  const Indices element = vars_of(definition.spatial);
  return reduce(name, extents_of(definition.spatial), definition.reduced, combiner,
                [&](const Indices& i) { return substitute(term, pair_up(element, i)); })(element);
}

bool has_window(const Definition& definition) {
  const auto slides = [&](const Expr& index) {
    return uses_any(index, vars_of(definition.spatial)) && uses_any(index, vars_of(definition.reduced));
  };
  return std::ranges::any_of(loads_in(definition.values[0]),
                             [&](const Expr& load) { return std::ranges::any_of(load->operands, slides); });
}

/// In a window, the first of several equal extremes takes all. Elsewhere they share equally.
ExprMap scale_of_extreme(const Tensor& stage) {
  const Definition& definition = *stage->definition;
  const Expr is_extreme = eq(definition.values[0], element_of(stage));
  if (!has_window(definition)) {
    const Expr ties =
        reduce_alike("ties", definition, sum_of(stage.dtype()), cast(stage.dtype(), is_extreme));
    return [=](const Expr& d) { return select(is_extreme, d / ties, 0); };
  }
  const Shape window = extents_of(definition.reduced);
  const DType dtype = upper_bound(element_count(window)) < INT32_MAX ? DType::i32 : DType::i64;
  const Expr tap = cast(dtype, flatten_indices(vars_of(definition.reduced), window));
  const Expr first =
      reduce_alike("first_extreme", definition, min_of(dtype), select(is_extreme, tap, highest(dtype)));
  return [=](const Expr& d) { return select(eq(tap, first), d, 0); };
}

/// The product of the other factors, with no division by zero.
ExprMap scale_of_product(const Tensor& stage) {
  const Definition& definition = *stage->definition;
  const Expr& factor = definition.values[0];
  const DType dtype = stage.dtype();
  const Expr is_zero = eq(factor, 0);
  const Expr nonzero = select(is_zero, 1, factor);
  const Expr zero = select(is_zero, factor, 0);
  const Expr product = reduce_alike("nonzero_product", definition, product_of(dtype), nonzero) / nonzero;
  const Expr zeros = reduce_alike("zero_count", definition, sum_of(DType::i64), cast(DType::i64, is_zero)) -
                     cast(DType::i64, is_zero);
  // This is 0, but it has the derivative of a lone zero among the others, which second derivatives need.
  const Expr lone_zero = reduce_alike("zero_sum", definition, sum_of(dtype), zero) - zero;
  const Expr others = select(eq(zeros, 0), product, select(eq(zeros, 1), product * lone_zero, 0));
  return [=](const Expr& d) { return d * others; };
}

/// Any reduction is one term merged with all the others. Finding those takes quadratic time.
std::vector<Term> terms_of_any_reduction(const Tensor& stage) {
  const Definition& definition = *stage->definition;
  const Combiner& combiner = *definition.combiner;
  const std::vector<Axis> axes = concatenate(definition.spatial, definition.reduced);
  const std::vector<Axis> again = make_axes("j", extents_of(definition.reduced));
  const Tensors others = reduce_tuple("others", extents_of(axes), again, combiner, [&](const Indices& i) {
    const auto left_out = i.begin() + std::ssize(definition.spatial);
    const Expr is_left_out = eq(flatten_indices({left_out, i.end()}, extents_of(again)),
                                flatten_indices(vars_of(again), extents_of(again)));
    Tuple parts = substitute(definition.values,
                             pair_up(vars_of(axes), concatenate({i.begin(), left_out}, vars_of(again))));
    for (size_t k = 0; k < parts.size(); ++k) parts[k] = select(is_left_out, combiner.identity[k], parts[k]);
    return parts;
  });
  const Substitution operands =
      pair_up(concatenate(combiner.left, combiner.right),
              concatenate(definition.values,
                          map_to_vector(others, [&](const Tensor& part) { return part(vars_of(axes)); })));

  std::vector<Term> terms;
  for (size_t k = 0; k < combiner.left.size(); ++k) {
    const Var step = make_var("d", combiner.left[k]->dtype);
    const Expr change = tangent_of(combiner.merged[stage->result], [&](const Expr& leaf) {
      return leaf == combiner.left[k] ? step : Expr();
    });
    if (!change.defined()) continue;
    const Expr at_operands = substitute(change, operands);
    terms.push_back({definition.values[k],
                     [=](const Expr& d) { return substitute(at_operands, {{step, cast(step->dtype, d)}}); }});
  }
  return terms;
}

}  // namespace

std::vector<Term> terms_of(const Tensor& stage) {
  if (!is_float(stage.dtype())) return {};
  const std::optional<Combiner>& combiner = stage->definition->combiner;
  const Expr& value = stage->definition->values[stage->result];
  if (!combiner || is_sum(*combiner)) return {{value, std::identity()}};
  if (merges_with(*combiner, Op::max) || merges_with(*combiner, Op::min))
    return {{value, scale_of_extreme(stage)}};
  if (merges_with(*combiner, Op::mul)) return {{value, scale_of_product(stage)}};
  return terms_of_any_reduction(stage);
}

Expr reusing_result(const Tensor& stage, const Expr& derivative) {
  const Definition& definition = *stage->definition;
  return definition.combiner
             ? derivative
             : substitute(derivative, {{definition.values[stage->result], element_of(stage)}});
}

}  // namespace heddle::relay
