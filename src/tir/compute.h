#pragma once

#include <functional>

#include "support/names.h"
#include "tir/stmt.h"

/// Compute definitions: each element of a tensor as a function of its indices.
///
///     Axis k = make_axis("k", a.shape()[1]);
///     Tensor c = reduce("matmul", {m, n}, {k}, sum_of(a.dtype()),
///                       [&](const Indices& i) { return a(i[0], k.var) * b(k.var, i[1]); });
///     Func func = make_func("matmul", {a, b}, {c});
namespace heddle::tir {

/// A buffer that may know how it is computed. One made by its constructor is a placeholder for an input.
using Tensor = Buffer;

struct Definition {
  std::vector<Axis> spatial;
  std::vector<Axis> reduced;
  std::vector<Expr> values;
  std::optional<Combiner> combiner;
};

Axis make_axis(std::string name, Expr extent);
/// One axis for each extent, named `<prefix>0`, `<prefix>1` and so on.
std::vector<Axis> make_axes(const std::string& prefix, const Shape& shape);

/// One tensor for each of the definition's values.
std::vector<Tensor> results_of(const std::string& name, Definition definition);

Tensor compute(const std::string& name, const Shape& shape,
               const std::function<Expr(const Indices&)>& element);

/// Each element merges `term` over all values of `axes`.
Tensor reduce(const std::string& name, const Shape& shape, std::vector<Axis> axes, const Combiner& combiner,
              const std::function<Expr(const Indices&)>& term);
/// The same for tuples, such as a value and its position. Gives one tensor for each part.
std::vector<Tensor> reduce_tuple(const std::string& name, const Shape& shape, std::vector<Axis> axes,
                                 const Combiner& combiner,
                                 const std::function<std::vector<Expr>(const Indices&)>& terms);

using Tuple = std::vector<Expr>;
/// The parts take their types from `identity`.
Combiner make_combiner(Tuple identity, const std::function<Tuple(const Tuple&, const Tuple&)>& merge);
Combiner sum_of(DType dtype);
Combiner product_of(DType dtype);
Combiner max_of(DType dtype);
Combiner min_of(DType dtype);
bool is_sum(const Combiner& combiner);

/// One plain loop nest for each stage that `outputs` need, producers first. Blocks and buffers get unique
/// names.
Func make_func(std::string name, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);

/// The reverse of `make_func`: the outputs of an unscheduled function as definitions over other inputs.
/// Calls compose, which is how operators are fused.
std::vector<Tensor> call(const Func& func, const std::vector<Tensor>& inputs);

/// Whether `call` takes the function. Any other is a procedure: loops written by hand, which run as they are.
bool is_compute_definition(const Func& func);

/// The symbolic extents that the function's buffers and statements name, in order of first use.
std::vector<Var> find_dims(const Func& func);

/// A nest of new loops around `block`, one for each iterator, which is bound to it.
Body plain_nest(Block block, NameSupply& loop_names);

}  // namespace heddle::tir
