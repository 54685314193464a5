#include "topi/selection.h"

#include "support/containers.h"
#include "tir/analyzer.h"
#include "topi/elementwise.h"
#include "topi/gather.h"
#include "topi/movement.h"
#include "topi/procedure.h"
#include "topi/scan.h"
#include "topi/sort.h"

namespace heddle::topi {
namespace {

/// How many elements of a mask one iteration goes through.
constexpr int64_t stretch = 256;

Tensor inverse_permutation(Emitter& graph, const Tensor& permutation) {
  Procedure p("invert");
  const Tensor inverse = p.result("inverse", DType::i64, permutation.shape());
  p.parallel(permutation.shape(), [&](const Indices& i) { p.set(inverse(permutation(i)), i[0]); });
  return p.emit(graph)[0];
}

/// [slices, elements of a slice].
Tensor keys_of_slices(const Tensor& x, int axis) {
  const Shape slice = without(x.shape(), axis);
  return compute("keys", simplified({x.shape()[axis], element_count(slice)}), [&](const Indices& i) {
    return order_key(x(inserted(unflatten_index(i[1], slice), axis, i[0])));
  });
}

/// For each row of `sorted`, whether it differs from the one before.
Tensor starts_a_group(const Tensor& sorted) {
  const Axis k = make_axis("k", sorted.shape()[1]);
  const Tensor changes =
      tir::reduce("changes", {sorted.shape()[0]}, {k}, tir::sum_of(DType::i64), [&](const Indices& i) {
        return cast(DType::i64, ne(sorted(i[0], k.var), sorted(max(i[0] - 1, 0), k.var)));
      });
  return compute("starts", changes.shape(), [&](const Indices& i) { return eq(i[0], 0) || changes(i) > 0; });
}

}  // namespace

Tensor true_positions(Emitter& graph, const Tensor& mask) {
  require_boolean(mask);
  const Expr size = simplify(element_count(mask.shape()));
  const Tensor flat = graph.emit("mask", reshape(mask, {size}));
  const Shape stretches = {simplify(ceil_div(size, stretch))};
  const Axis k = tir::make_axis("k", stretch);
  const Tensor counts =
      graph.emit("count", reduce("count", stretches, {k}, tir::sum_of(DType::i64), [&](const Indices& i) {
                   const Expr position = i[0] * stretch + k.var;
                   return if_then_else(position < size, cast(DType::i64, flat(position)), 0);
                 }));
  const Tensor starts = cumulative_sum(graph, counts, 0, {.exclusive = true});

  Procedure p("true_positions");
  const Tensor positions =
      p.result("positions", DType::i64, {graph.measure(sum(counts, {0}, Dims::drop), size)});
  p.parallel(stretches, [&](const Indices& i) {
    const Expr first = i[0] * stretch;
    const Expr next = p.variable("next", starts(i));
    p.repeat(min(size - first, stretch), [&](const Expr& step) {
      p.when(flat(first + step), [&] {
        p.set(positions(next), first + step);
        p.set(next, next + 1);
      });
    });
  });
  return p.emit(graph)[0];
}

Tensor nonzero(Emitter& graph, const Tensor& x) {
  const Tensor positions = true_positions(graph, cast(DType::boolean, x));
  return tir::compute("coordinates", {x.rank(), positions.shape()[0]}, [&](const Indices& i) {
    const Indices coordinates = unflatten_index(positions(i[1]), x.shape());
    Expr chosen = 0;
    for (int axis = 0; axis < x.rank(); ++axis) chosen = select(eq(i[0], axis), coordinates[axis], chosen);
    return chosen;
  });
}

Tensor compress(Emitter& graph, const Tensor& x, const Tensor& keep, int64_t axis) {
  require_rank(keep, 1);
  return gather(x, true_positions(graph, keep), axis);
}

Unique unique(Emitter& graph, const Tensor& x, int64_t axis, UniqueOrder order) {
  const int along = resolve_axis(axis, x);
  const Expr& slices = x.shape()[along];
  const auto take = [&](const Tensor& from, const Tensor& at) {
    return graph.emit("gather", gather(from, at, 0));
  };
  const Tensor keys = graph.emit("keys", keys_of_slices(x, along));
  const Tensor sorted = sorted_positions(graph, keys, slices);
  const Tensor is_start = graph.emit("starts", starts_a_group(take(keys, sorted)));
  const Tensor starts = true_positions(graph, is_start);
  const Expr& groups = starts.shape()[0];

  const Tensor started = cumulative_sum(graph, cast(DType::i64, is_start), 0);
  const Tensor group_of =
      graph.emit("groups", map("group", started, [](const Expr& count) { return count - 1; }));
  Tensor inverse = take(group_of, inverse_permutation(graph, sorted));
  Tensor firsts = take(sorted, starts);
  Tensor counts = graph.emit("counts", compute("counts", starts.shape(), [&](const Indices& i) {
                               return if_then_else(i[0] + 1 < groups, starts(i[0] + 1), slices) - starts(i);
                             }));
  if (order == UniqueOrder::first_occurrence) {
    const Tensor by_position = sorted_positions(graph, unsqueeze(firsts, {1}), groups);
    inverse = take(inverse_permutation(graph, by_position), inverse);
    firsts = take(firsts, by_position);
    counts = take(counts, by_position);
  }
  return {gather(x, firsts, along), firsts, inverse, counts};
}

}  // namespace heddle::topi
