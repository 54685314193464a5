#include "topi/scatter.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "topi/assumptions.h"
#include "topi/creation.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/gather.h"
#include "topi/movement.h"
#include "topi/procedure.h"
#include "topi/scan.h"
#include "topi/sort.h"

namespace heddle::topi {
namespace {

/// Up to this much work, each place searches all the updates for its own. That is index math, so it fuses and
/// can take part in shape arithmetic.
constexpr int64_t most_comparisons = 1 << 16;
/// From this many elements in a slice, it pays to group the updates by place rather than add each atomically.
constexpr int64_t least_grouped_slice = 8;
/// How many elements of a place one iteration then sums.
constexpr int64_t summed_lanes = 16;

/// Updates of a tensor's slices, whose leading axes count as one list of places. A tensor of updates is
/// [updates, slice...], and one of what the places receive [places, slice...].
class Scatter {
 public:
  /// `targets` has the row-major place of each update.
  Scatter(Emitter& graph, const Tensor& x, size_t place_rank, const Tensor& targets)
      : graph_(graph),
        x_(x),
        places_(subrange(x.shape(), 0, place_rank)),
        place_count_(simplify(element_count(places_))),
        count_(simplify(element_count(targets.shape()))),
        targets_(graph.emit("targets", reshape(targets, {count_}))) {
    if (is_empty(x.shape())) fail("cannot scatter into an empty axis: {}", describe(x));
  }

  Tensor apply(const Tensor& updates, Merge merge) const {
    const Tensor list = reshape(updates, concatenate({count_}, subrange(x_.shape(), places_.size())));
    if (merge == Merge::replace) return replace(list);
    return merge == Merge::max || merge == Merge::min ? keep_extreme(list, merge) : accumulate(list, merge);
  }

 private:
  Tensor replace(const Tensor& updates) const {
    const Tensor last =
        received(compute("number", targets_.shape(), [](const Indices& i) { return i[0]; }), Merge::max);
    return compute("scatter", x_.shape(), [&](const Indices& i) {
      const Expr winner = last(listed(i)[0]);
      return if_then_else(winner < 0, x_(i), update(updates, winner, i));
    });
  }

  /// Finds which update wins and then reads it, so that the result is a function of the updates.
  Tensor keep_extreme(const Tensor& updates, Merge merge) const {
    const Tensor keys = graph_.emit(
        "keys", map("keys", updates, [&](const Expr& value) {
          const Expr key = order_key(value);
          return merge == Merge::max ? key : select(is_nan(value), key, tir::apply(tir::Op::bit_not, {key}));
        }));
    const Tensor best = received(keys, Merge::max);
    const Tensor numbers = compute("number", keys.shape(), [&](const Indices& i) {
      return select(eq(keys(i), best(replaced(i, 0, target(i[0])))), i[0], -1);
    });
    const Tensor winners = received(numbers, Merge::max);
    return compute("scatter", x_.shape(), [&](const Indices& i) {
      const Expr winner = winners(listed(i));
      const Expr rival = update(updates, winner, i);
      return if_then_else(winner < 0, x_(i), merge == Merge::max ? max(x_(i), rival) : min(x_(i), rival));
    });
  }

  Tensor accumulate(const Tensor& updates, Merge merge) const {
    const DType wide = is_float(x_.dtype()) ? working_dtype(x_.dtype()) : DType::i64;
    const Tensor totals = received(cast(wide, updates), merge == Merge::multiply ? merge : Merge::add);
    const Tensor counts = merge == Merge::mean ? received(full({count_}, 1), Merge::add) : Tensor();
    return compute("scatter", x_.shape(), [&](const Indices& i) {
      const Expr own = cast(wide, x_(i));
      Expr total = merge == Merge::multiply ? own * totals(listed(i)) : own + totals(listed(i));
      if (merge != Merge::mean) return cast(x_.dtype(), total);
      if (x_.dtype() == DType::u64) total = cast(DType::u64, total);
      const Expr terms = cast(total->dtype, counts(listed(i)[0]) + 1);
      return cast(x_.dtype(), is_float(wide) ? total / terms : floor_div(total, terms));
    });
  }

  /// The sum, product or greatest of the values that each place receives.
  Tensor received(const Tensor& values, Merge merge) const {
    const auto make_combiner = merge == Merge::add   ? tir::sum_of
                               : merge == Merge::max ? tir::max_of
                                                     : tir::product_of;
    const tir::Combiner combiner = make_combiner(values.dtype());
    const Shape shape = replaced(values.shape(), 0, place_count_);
    if (tir::upper_bound(element_count(shape) * count_) <= most_comparisons) {
      const Axis k = make_axis("k", count_);
      return graph_.emit("receive", reduce("receive", shape, {k}, combiner, [&](const Indices& i) {
                           return select(eq(targets_(k.var), i[0]), values(replaced(i, 0, k.var)),
                                         combiner.identity[0]);
                         }));
    }
    if (merge == Merge::add && tir::upper_bound(element_count(without(shape, 0))) >= least_grouped_slice)
      return sums_by_group(values);
    Procedure p("receive");
    const Tensor merged = p.result("merged", values.dtype(), shape);
    const auto place_for = [&](const Indices& i) { return merged(replaced(i, 0, target(i[0]))); };
    p.fill(merged, [&](const Indices&) { return combiner.identity[0]; });
    if (merge == Merge::multiply) {  // No atomic operation multiplies, so the updates take turns.
      p.parallel(without(shape, 0), [&](const Indices& slice) {
        p.repeat(count_, [&](const Expr& k) {
          const Indices i = inserted(slice, 0, k);
          p.set(place_for(i), place_for(i) * values(i));
        });
      });
    } else {
      const auto op = merge == Merge::add ? tir::AtomicOp::add : tir::AtomicOp::max;
      p.parallel(values.shape(), [&](const Indices& i) { p.update(place_for(i), op, values(i)); });
    }
    return p.emit(graph_)[0];
  }

  /// The updates' numbers, in an order where those of each place lie together.
  struct Groups {
    Tensor numbers;
    Tensor starts;
    Tensor sizes;
  };

  /// A counting sort, with one atomic operation for each update.
  Groups group_by_place() const {
    Procedure count("count");
    const Tensor sizes = count.result("sizes", DType::i64, {place_count_});
    const Tensor turns = count.result("turns", DType::i64, {count_});
    count.fill(sizes, [](const Indices&) { return Expr(0); });
    count.parallel({count_}, [&](const Indices& k) {
      count.update(sizes(target(k[0])), tir::AtomicOp::add, 1, turns(k));
    });
    const std::vector<Tensor> counted = count.emit(graph_);
    const Tensor starts = graph_.emit("starts", cumulative_sum(graph_, counted[0], 0, {.exclusive = true}));

    Procedure group("group");
    const Tensor numbers = group.result("numbers", DType::i64, {count_});
    group.parallel({count_}, [&](const Indices& k) {
      group.set(numbers(checked_index(starts(target(k[0])) + counted[1](k), count_)), k[0]);
    });
    return {group.emit(graph_)[0], starts, counted[0]};
  }

  Tensor sums_by_group(const Tensor& values) const {
    const Groups groups = group_by_place();
    const Shape slice = without(values.shape(), 0);
    const Expr width = simplify(element_count(slice));
    const Tensor rows = slice.size() == 1 ? values : reshape(values, {count_, width});
    Procedure p("receive");
    const Tensor sums = p.result("sums", values.dtype(), {place_count_, width});
    p.parallel({place_count_, ceil_div(width, summed_lanes)}, [&](const Indices& i) {
      const Expr& place = i[0];
      const auto set_sums = [&](const UnaryFunction& of_column) {
        p.vectorize(summed_lanes, [&](const Expr& lane) {
          const Expr column = i[1] * summed_lanes + lane;
          p.when(column < width, [&] { p.set(sums(place, column), of_column(column)); });
        });
      };
      set_sums([](const Expr&) { return Expr(0); });
      p.repeat(groups.sizes(place), [&](const Expr& turn) {
        const Expr listed_at = checked_index(groups.starts(place) + turn, count_);
        const Expr number = checked_index(groups.numbers(listed_at), count_);
        set_sums([&](const Expr& column) { return sums(place, column) + rows(number, column); });
      });
    });
    return reshape(p.emit(graph_)[0], inserted(slice, 0, place_count_));
  }

  Expr target(const Expr& number) const { return checked_index(targets_(number), place_count_); }

  /// An element's place, followed by its indices within the slice.
  Indices listed(const Indices& i) const {
    return inserted(subrange(i, places_.size()), 0, flatten_indices(subrange(i, 0, places_.size()), places_));
  }

  Expr update(const Tensor& updates, const Expr& number, const Indices& i) const {
    return updates(replaced(listed(i), 0, checked_index(max(number, 0), count_)));
  }

  Emitter& graph_;
  Tensor x_;
  Shape places_;
  Expr place_count_;
  Expr count_;
  Tensor targets_;
};

}  // namespace

Tensor scatter_elements(Emitter& graph, const Tensor& x, const Tensor& indices, const Tensor& updates,
                        int64_t axis, Merge merge) {
  require_integer(indices);
  require_same_dtype({x, updates});
  require_rank(indices, x.rank());
  require_shape(updates, indices.shape());
  const int along = resolve_axis(axis, x);
  if (is_empty(indices.shape())) return x;
  for (int other = 0; other < x.rank(); ++other) {
    if (other == along) continue;
    graph.require(
        indices.shape()[other] <= x.shape()[other],
        fmt::format("the indices are longer than the data on axis {}: {}", other, describe({x, indices})));
  }
  const Tensor targets = compute("targets", indices.shape(), [&](const Indices& i) {
    return flatten_indices(replaced(i, along, data_index(indices(i), x, along)), x.shape());
  });
  return Scatter(graph, x, x.rank(), targets).apply(updates, merge);
}

Tensor scatter_nd(Emitter& graph, const Tensor& x, const Tensor& indices, const Tensor& updates,
                  Merge merge) {
  require_integer(indices);
  require_same_dtype({x, updates});
  require_rank_at_least(indices, 1);
  const auto depth = static_cast<size_t>(indices.shape().back().int_value());
  if (depth > x.shape().size()) fail("the indices do not fit the data: {}", describe({x, indices}));
  const Shape list = subrange(indices.shape(), 0, indices.rank() - 1);
  const Shape places = subrange(x.shape(), 0, depth);
  require_shape(updates, concatenate(list, subrange(x.shape(), depth)));
  if (is_empty(updates.shape())) return x;
  const Tensor targets = compute("targets", list, [&](const Indices& i) {
    Indices target;
    for (int axis = 0; axis < std::ssize(places); ++axis)
      target.push_back(data_index(indices(concatenate(i, {axis})), x, axis));
    return flatten_indices(target, places);
  });
  return Scatter(graph, x, depth, targets).apply(updates, merge);
}

Tensor place(Emitter& graph, const Tensor& x, const Tensor& positions, const Shape& shape) {
  require_integer(positions);
  require_shape(positions, x.shape());
  Tensor zeros = full(shape, tir::int_constant(x.dtype(), 0));
  if (is_empty(x.shape())) return zeros;
  const Tensor targets = map("targets", positions, [&](const Expr& position) {
    return checked_index(cast(DType::i64, position), simplify(element_count(shape)));
  });
  return Scatter(graph, zeros, shape.size(), targets).apply(x, Merge::replace);
}

Tensor overwrite(const Tensor& x, const Tensor& update, const OptionalTensor& starts, int64_t axis,
                 Overrun overrun) {
  require_same_dtype({x, update});
  require_rank(update, x.rank());
  const int along = resolve_axis(axis, x);
  const Expr& extent = x.shape()[along];
  const Expr& length = update.shape()[along];
  require_shape(update, replaced(x.shape(), along, length));
  if (along == 0 || !may_hold(length <= extent))
    fail("cannot write along axis {}: {}", axis, describe({x, update}));
  if (starts) require_shape(*starts, {x.shape()[0]});
  if (is_empty(update.shape())) return x;
  return compute("overwrite", x.shape(), [&](const Indices& i) {
    const Expr start = starts ? cast(DType::i64, (*starts)(i[0])) : 0;
    const Expr offset = overrun == Overrun::wraps ? floor_mod(i[along] - start, extent)
                                                  : i[along] - checked_index(start, extent - length + 1);
    const Expr is_written = offset >= 0 && offset < length;
    return select(is_written,
                  update(replaced(i, along, checked_index(select(is_written, offset, 0), length))), x(i));
  });
}

}  // namespace heddle::topi
