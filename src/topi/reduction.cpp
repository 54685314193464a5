#include "topi/reduction.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "topi/assumptions.h"
#include "topi/elementwise.h"
#include "topi/functions.h"

namespace heddle::topi {
namespace {

/// How the axes of a reduction's operand divide between its result and its loops.
class ReducedAxes {
 public:
  ReducedAxes(const Tensor& x, const Ints& axes, Dims dims) : axes_(resolve_axes(axes, x)), dims_(dims) {
    std::ranges::sort(axes_);
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool is_reduced = contains(axes_, axis);
      if (is_reduced) loops.push_back(make_axis(fmt::format("k{}", loops.size()), x.shape()[axis]));
      if (!is_reduced || dims == Dims::keep) shape.push_back(is_reduced ? 1 : x.shape()[axis]);
    }
  }

  Indices operand_indices(Indices i) const {
    for (size_t k = 0; k < axes_.size(); ++k) {
      if (dims_ == Dims::drop) i.insert(i.begin() + axes_[k], Expr());
      i[axes_[k]] = loops[k].var;
    }
    return i;
  }

  Shape shape;
  std::vector<Axis> loops;

 private:
  Ints axes_;
  Dims dims_;
};

/// For reductions that pass through fractions, which ONNX also defines on integers.
Tensor as_working_float(const Tensor& x) { return is_float(x.dtype()) ? widen(x) : cast(DType::f64, x); }

}  // namespace

Tensor reduce_axes(const std::string& name, const Tensor& x, const Ints& axes, Dims dims,
                   const tir::Combiner& combiner) {
  const ReducedAxes reduced(x, axes, dims);
  const DType accumulator = combiner.identity[0]->dtype;
  return cast(x.dtype(), reduce(name, reduced.shape, reduced.loops, combiner, [&](const Indices& i) {
                return cast(accumulator, x(reduced.operand_indices(i)));
              }));
}

Tensor sum(const Tensor& x, const Ints& axes, Dims dims) {
  return reduce_axes("sum", x, axes, dims, tir::sum_of(working_dtype(x.dtype())));
}

Tensor product(const Tensor& x, const Ints& axes, Dims dims) {
  return reduce_axes("product", x, axes, dims, tir::product_of(working_dtype(x.dtype())));
}

Tensor max(const Tensor& x, const Ints& axes, Dims dims) {
  return reduce_axes("max", x, axes, dims, tir::max_of(working_dtype(x.dtype())));
}

Tensor min(const Tensor& x, const Ints& axes, Dims dims) {
  return reduce_axes("min", x, axes, dims, tir::min_of(working_dtype(x.dtype())));
}

Tensor mean(const Tensor& x, const Ints& axes, Dims dims) {
  const Expr count = element_count(extents_of(ReducedAxes(x, axes, dims).loops));
  // The mean of narrow integers fits their type, but their sum need not.
  const Tensor terms = is_int(x.dtype()) && x.dtype() != DType::u64 ? cast(DType::i64, x) : widen(x);
  return map("mean", sum(terms, axes, dims),
             [&](const Expr& total) { return cast(x.dtype(), total / cast(total->dtype, count)); });
}

Tensor sum_of_squares(const Tensor& x, const Ints& axes, Dims dims) {
  return cast(x.dtype(), sum(square(widen(x)), axes, dims));
}

Tensor l1_norm(const Tensor& x, const Ints& axes, Dims dims) { return sum(abs(x), axes, dims); }

Tensor l2_norm(const Tensor& x, const Ints& axes, Dims dims) {
  // The choice makes the derivative at the origin 0 rather than NaN.
  return map("root", sum_of_squares(as_working_float(x), axes, dims),
             [&](const Expr& total) { return cast(x.dtype(), select(eq(total, 0), 0, sqrt(total))); });
}

Tensor log_sum(const Tensor& x, const Ints& axes, Dims dims) {
  return cast(x.dtype(), log(sum(as_working_float(x), axes, dims)));
}

Tensor log_sum_exp(const Tensor& x, const Ints& axes, Dims dims) {
  const Tensor wide = as_working_float(x);
  // An infinite peak would turn the differences into NaN.
  const Tensor shift = map("shift", max(wide, axes, Dims::keep), [](const Expr& peak) {
    return select(abs(peak) < tir::highest(peak->dtype), peak, 0);
  });
  const Tensor total = sum(exp(wide - shift), axes, dims);
  const ReducedAxes reduced(x, axes, dims);
  return compute("log_sum_exp", total.shape(), [&](const Indices& i) {
    return cast(x.dtype(), log(total(i)) + broadcast_load(shift, reduced.operand_indices(i)));
  });
}

tir::Combiner extreme_with_position(DType dtype, Extreme extreme, Tie tie) {
  const bool wants_greatest = extreme == Extreme::greatest;
  const Tuple identity = {wants_greatest ? tir::lowest(dtype) : tir::highest(dtype),
                          tie == Tie::first ? INT64_MAX : int64_t{-1}};
  return make_combiner(identity, [&](const Tuple& a, const Tuple& b) {
    const Expr wins_tie = tie == Tie::first ? a[1] < b[1] : a[1] > b[1];
    Expr wins = (wants_greatest ? a[0] > b[0] : a[0] < b[0]) || (eq(a[0], b[0]) && wins_tie);
    if (is_float(dtype)) wins = wins || (is_nan(a[0]) && (!is_nan(b[0]) || wins_tie));
    return Tuple{select(wins, a[0], b[0]), select(wins, a[1], b[1])};
  });
}

Tensor arg_extreme(const Tensor& x, int64_t axis, Dims dims, Extreme extreme, Tie tie) {
  const ReducedAxes reduced(x, {axis}, dims);
  if (!may_hold(reduced.loops[0].extent > 0 || eq(element_count(reduced.shape), 0)))
    fail("axis {} has no elements: {}", axis, describe(x));
  return reduce_tuple(extreme == Extreme::greatest ? "argmax" : "argmin", reduced.shape, reduced.loops,
                      extreme_with_position(working_dtype(x.dtype()), extreme, tie), [&](const Indices& i) {
                        return Tuple{widen(x(reduced.operand_indices(i))), reduced.loops[0].var};
                      })[1];
}

}  // namespace heddle::topi
