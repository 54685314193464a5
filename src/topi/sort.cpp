#include "topi/sort.h"

#include <fmt/format.h>

#include <array>
#include <bit>

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/printer.h"
#include "topi/functions.h"
#include "topi/gather.h"
#include "topi/movement.h"
#include "topi/procedure.h"

namespace heddle::topi {
namespace {

using tir::Op;

/// How many elements of a merged run one iteration writes.
constexpr int64_t piece = 32;
/// The length of the first runs. They are long if few items are wanted, as one comparison then rejects most.
constexpr int64_t short_run = 16;
constexpr int64_t long_run = 256;

/// A merge sort of positions in which each pass is a parallel nest. A run lies where its items do, and keeps
/// only its first `count`.
class MergeSort {
 public:
  MergeSort(Tensor keys, Expr count)
      : keys_(std::move(keys)),
        rows_(subrange(keys_.shape(), 0, keys_.rank() - 2)),
        items_(keys_.shape()[keys_.rank() - 2]),
        count_(std::move(count)) {}

  Tensor emit(Emitter& graph) {
    const int64_t most_items = std::min(tir::upper_bound(items_), most_elements);
    int64_t run = tir::upper_bound(count_) <= short_run ? long_run : short_run;
    std::array<OptionalTensor, 2> spares;
    const auto next_storage = [&] {
      if (run >= most_items) return p_.result("positions", DType::i64, concatenate(rows_, {count_}));
      std::swap(spares[0], spares[1]);
      if (!spares[0]) spares[0] = p_.scratch("runs", DType::i64, concatenate(rows_, {items_}));
      return *spares[0];
    };
    Tensor runs = next_storage();
    make_runs(runs, run);
    while (run < most_items) {
      run *= 2;
      const Tensor merged = next_storage();
      merge_runs(runs, merged, run / 2);
      runs = merged;
    }
    return p_.emit(graph)[0];
  }

 private:
  /// The elements of one row of positions, from some start.
  using Run = std::function<Expr(const Expr&)>;

  Run run_at(const Tensor& storage, const Expr& start) const {
    return [storage, start, row = row_](const Expr& i) { return storage(concatenate(row, {start + i})); };
  }

  /// Whether item `a` of the current row is less than item `b`.
  Expr is_less(const Expr& a, const Expr& b) {
    const auto key = [&](const Expr& item, const Expr& k) { return keys_(concatenate(row_, {item, k})); };
    if (is_one(keys_.shape().back())) return key(a, 0) < key(b, 0);
    const Expr order = p_.variable("order", 0);
    p_.repeat(keys_.shape().back(), [&](const Expr& k) {
      p_.when(eq(order, 0) && ne(key(a, k), key(b, k)),
              [&] { p_.set(order, select(key(a, k) < key(b, k), -1, 1)); });
    });
    return order < 0;
  }

  void make_runs(const Tensor& storage, int64_t length) {
    p_.parallel(concatenate(rows_, {ceil_div(items_, length)}), [&](const Indices& i) {
      row_ = subrange(i, 0, rows_.size());
      const Expr start = i.back() * length;
      const Run run = run_at(storage, start);
      p_.repeat(select(count_ > 0, min(items_ - start, length), 0), [&](const Expr& seen) {
        const Expr enters = p_.variable("enters", seen < count_);
        p_.when(seen >= count_, [&] { p_.set(enters, is_less(start + seen, run(count_ - 1))); });
        p_.when(enters, [&] { insert(run, min(seen, count_ - 1), start + seen); });
      });
    });
  }

  /// Puts `item` among the first `length` of a run, which grows by one.
  void insert(const Run& run, const Expr& length, const Expr& item) {
    const Expr slot = p_.variable("slot", length);
    p_.repeat(length, [&](const Expr& step) {
      const Expr k = length - 1 - step;
      p_.when(is_less(item, run(k)), [&] {
        p_.set(run(k + 1), run(k));
        p_.set(slot, k);
      });
    });
    p_.set(run(slot), item);
  }

  void merge_runs(const Tensor& from, const Tensor& to, int64_t length) {
    const Shape pieces = {ceil_div(items_, 2 * length), ceil_div(min(count_, 2 * length), piece)};
    p_.parallel(concatenate(rows_, pieces), [&](const Indices& i) {
      row_ = subrange(i, 0, rows_.size());
      const Expr start = i[rows_.size()] * (2 * length);
      const Run left = run_at(from, start);
      const Run right = run_at(from, start + length);
      const Expr in_left = min(items_ - start, min(count_, length));
      const Expr in_right = clamp(items_ - start - length, 0, min(count_, length));
      const Expr first = i.back() * piece;
      const Expr remaining = min(in_left + in_right, count_) - first;
      p_.when(remaining > 0, [&] {
        const Expr a =
            taken_from_left(left, right, first, max(first - in_right, 0), min(first, in_left), length);
        p_.repeat(min(remaining, piece), [&](const Expr& k) {
          const Expr b = first + k - a;
          const Expr takes_right = p_.variable("takes_right", a >= in_left);
          p_.when(a < in_left && b < in_right, [&] { p_.set(takes_right, is_less(right(b), left(a))); });
          p_.set(run_at(to, start)(first + k), left(select(takes_right, b + length, a)));
          p_.set(a, select(takes_right, a, a + 1));
        });
      });
    });
  }

  /// A variable that says how many of the first `merged` items come from the left run, found by bisection.
  Expr taken_from_left(const Run& left, const Run& right, const Expr& merged, const Expr& least,
                       const Expr& most, int64_t length) {
    Expr low = p_.variable("low", least);
    const Expr high = p_.variable("high", most);
    p_.repeat(static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length))), [&](const Expr&) {
      p_.when(low < high, [&] {
        const Expr middle = p_.variable("middle", floor_div(low + high, 2));
        const Expr is_too_many =
            p_.variable("is_too_many", is_less(right(merged - 1 - middle), left(middle)));
        p_.set(low, select(is_too_many, low, middle + 1));
        p_.set(high, select(is_too_many, middle, high));
      });
    });
    return low;
  }

  Procedure p_{"sort"};
  Tensor keys_;
  Shape rows_;
  Expr items_;
  Expr count_;
  Indices row_;  ///< Of the nest that is being written.
};

/// How many neighbours `least_positions` judges by the best among them.
constexpr int64_t group = 16;

/// `sorted_positions` for keys of [rows..., items]. The least few lie in the groups whose own least are
/// least, so most items of a long row take part in one minimum and no sort.
Tensor least_positions(Emitter& graph, const Tensor& keys, const Expr& count) {
  const size_t last = keys.shape().size() - 1;
  const Expr& items = keys.shape()[last];
  const auto sort = [&](const Tensor& list, const Expr& wanted) {
    return sorted_positions(graph, unsqueeze(list, {-1}), wanted);
  };
  if (tir::upper_bound(items) / (4 * group) < std::max(tir::upper_bound(count), group))
    return sort(keys, count);

  const Expr worst = tir::highest(keys.dtype());
  const auto key = [&](const Indices& i, const Expr& item) {
    return if_then_else(item < items, keys(replaced(i, last, item)), worst);
  };
  const Expr groups = simplify(ceil_div(items, group));
  const Axis k = tir::make_axis("k", group);
  const Tensor best =
      graph.emit("best", reduce("best", replaced(keys.shape(), last, groups), {k}, tir::min_of(keys.dtype()),
                                [&](const Indices& i) { return key(i, i[last] * group + k.var); }));
  const Expr taken = simplify(min(count, groups));
  const Tensor by_key = graph.emit("groups", least_positions(graph, best, taken));
  // Back in their own order, which settles ties.
  const Tensor chosen = graph.emit("groups", gather_elements(by_key, sort(by_key, taken), -1));
  const auto item = [&](const Indices& i, const Expr& candidate) {
    const Expr number = chosen(replaced(i, last, checked_index(floor_div(candidate, group), taken)));
    return checked_index(number, groups) * group + floor_mod(candidate, group);
  };
  const Tensor candidates = compute("candidates", replaced(keys.shape(), last, simplify(taken * group)),
                                    [&](const Indices& i) { return key(i, item(i, i[last])); });
  const Tensor winners = sort(candidates, count);
  return compute("positions", winners.shape(), [&](const Indices& i) { return item(i, winners(i)); });
}

}  // namespace

Expr order_key(const Expr& value) {
  const DType dtype = value->dtype;
  if (dtype == DType::u64) return apply(Op::bit_xor, {bitcast(DType::i64, value), int64_t{INT64_MIN}});
  const DType key = size_of(dtype) == 8 || dtype == DType::u32 ? DType::i64 : DType::i32;
  if (!is_float(dtype)) return cast(key, value);
  const Expr bits = bitcast(key, widen(value));
  const Expr magnitude = apply(Op::bit_and, {bits, tir::highest(key)});
  return select(is_nan(value), tir::highest(key), select(bits < 0, -magnitude, magnitude));
}

Tensor sorted_positions(Emitter& graph, const Tensor& keys, const Expr& count) {
  return MergeSort(keys, count).emit(graph);
}

Tensor top_positions(Emitter& graph, const Tensor& x, int64_t axis, const Expr& count, Extreme extreme) {
  const int along = resolve_axis(axis, x);
  const int last = x.rank() - 1;
  const Expr& extent = x.shape()[along];
  graph.require(count >= 0 && count <= extent,
                fmt::format("cannot take {} elements along axis {}: {}", to_text(count), axis, describe(x)));
  const Tensor keys =
      compute("keys", concatenate(without(x.shape(), along), {extent}), [&](const Indices& i) {
        const Expr key = order_key(x(inserted(subrange(i, 0, last), along, i[last])));
        return extreme == Extreme::least ? key : apply(Op::bit_not, {key});
      });
  Tensor positions = least_positions(graph, keys, count);
  if (along == last) return positions;
  return compute("positions", replaced(x.shape(), along, count),
                 [&](const Indices& i) { return positions(concatenate(without(i, along), {i[along]})); });
}

}  // namespace heddle::topi
