// Chooses between unrolling a loop, making a region of it, and taking its first trip apart from the others.

#include "importer/control.h"
#include "importer/limits.h"
#include "importer/sequence.h"
#include "importer/translator.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "topi/creation.h"

namespace heddle::importer {
namespace {

/// How far a loop is unrolled.
struct Budget {
  int64_t trips;
  int64_t nodes;
};
constexpr Budget for_any_loop = {4, 256};
constexpr Budget for_changing_sizes = {16, 4096};
constexpr Budget for_shape_arithmetic = {256, 4096};
constexpr Budget as_last_resort = {most_unrolled_nodes, most_unrolled_nodes};

bool has_same_size(const Operand& a, const Operand& b) {
  const auto* first = std::get_if<Tensor>(&a);
  const auto* second = std::get_if<Tensor>(&b);
  return first != nullptr && second != nullptr && first->shape() == second->shape();
}

void require_same_element_types(const Operands& initial, const Operands& next) {
  for (size_t i = 0; i < initial.size(); ++i) {
    const auto* before = std::get_if<Tensor>(&initial[i]);
    const auto* after = std::get_if<Tensor>(&next[i]);
    if (before != nullptr && after != nullptr && before->dtype() != after->dtype())
      fail("a carried value changes its element type: {}", topi::describe({*before, *after}));
  }
}

/// The results of a loop that is never entered. Only its body can tell the types of the rows.
LoopResults skip(Call& call, const LoopForm& loop) {
  if (loop.row_count == 0) return {loop.initial};
  const Trial trial = try_trip(call, loop, 0, loop.initial);
  return {
      loop.initial, map_to_vector(trial.trip.rows, [&](const Tensor& row) {
        const Shape shape = map_to_vector(row.shape(), [&](const Expr& extent) {
          return is_measured_by(trial.nodes, extent) ? Expr(0) : extent;
        });
        return Sequence{{run_of(topi::full(topi::inserted(shape, 0, 0), tir::int_constant(row.dtype(), 0)))}};
      })};
}

/// Nothing, with the graph as it was, unless the loop is known to end within the budget.
std::optional<LoopResults> unroll(Call& call, const LoopForm& loop, const Budget& budget,
                                  int64_t nodes_per_trip) {
  const std::optional<int64_t> trips = loop.trips.as_int();
  const int64_t most_trips =
      std::clamp<int64_t>(budget.nodes / std::max<int64_t>(nodes_per_trip, 1), 1, budget.trips);
  if (!trips || loop.starts) return std::nullopt;
  const size_t start = call.translator().node_count();
  LoopResults results{loop.initial, std::vector<Sequence>(loop.row_count)};
  for (int64_t taken = 1;; ++taken) {
    const Trip trip = take_trip(call, loop, taken - 1, results.carried);
    results.carried = trip.carried;
    for (size_t i = 0; i < loop.row_count; ++i) results.rows[i].parts.emplace_back(trip.rows[i]);
    const std::optional<Expr> goes_on = known_condition(call, trip.goes_on);
    if (taken == *trips || goes_on == tir::boolean(false)) return results;
    // Only a loop with no count of its own is followed in the hope that its condition ends it.
    if (goes_on != tir::boolean(true) || taken == most_trips || (*trips > most_trips && *trips < endless / 2))
      break;
  }
  call.translator().take_nodes_since(start);
  return std::nullopt;
}

LoopResults emit_best(Call& call, LoopForm loop, bool may_peel);

/// Takes the first trip alone, so that the others start from the types that it gives.
LoopResults peel(Call& call, const LoopForm& loop) {
  const auto flattened = [](const LoopResults& results) {
    return concatenate(results.carried, Operands(results.rows.begin(), results.rows.end()));
  };
  const auto enter = [&] {
    const Trip first = take_trip(call, loop, 0, loop.initial);
    const auto body = [&](const Expr& iteration, const Operands& carried) {
      return loop.body(iteration + 1, carried);
    };
    LoopResults rest = emit_best(
        call, {simplify(max(loop.trips - 1, 0)), first.goes_on, first.carried, loop.row_count, body}, false);
    for (size_t i = 0; i < loop.row_count; ++i)
      rest.rows[i].parts.emplace(rest.rows[i].parts.begin(), first.rows[i]);
    return flattened(rest);
  };
  const Expr starts = loop.starts ? topi::only_element(*loop.starts) : tir::boolean(true);
  Operands all = emit_branch(call, call.emit("enters", topi::full({}, starts && 0 < loop.trips)), enter,
                             [&] { return flattened(skip(call, loop)); });
  LoopResults results;
  for (size_t i = loop.initial.size(); i < all.size(); ++i)
    results.rows.push_back(std::get<Sequence>(all[i]));
  all.resize(loop.initial.size());
  results.carried = std::move(all);
  return results;
}

/// Whether the first trip broadcasts a carried value to the size that it then keeps. In a region, an extent
/// that varies would not broadcast.
bool settles_after_broadcast(Call& call, const LoopForm& loop) {
  const size_t start = call.translator().node_count();
  const Operands first = take_trip(call, loop, 0, loop.initial).carried;
  Operands second;
  attempt(call, [&] { second = take_trip(call, loop, 1, first).carried; });
  call.translator().take_nodes_since(start);
  for (size_t i = 0; i < second.size(); ++i) {
    const auto* before = std::get_if<Tensor>(&loop.initial[i]);
    if (before != nullptr && contains(before->shape(), Expr(1)) && !has_same_size(*before, first[i]) &&
        has_same_size(first[i], second[i]))
      return true;
  }
  return false;
}

LoopResults emit_best(Call& call, LoopForm loop, bool may_peel) {
  if (const std::optional<Expr> starts = known_condition(call, loop.starts)) {
    loop.trips = simplify(select(*starts, loop.trips, 0));
    loop.starts.reset();
  }
  for (Operand& operand : loop.initial) {
    if (auto* tensor = std::get_if<Tensor>(&operand)) *tensor = call.emit("initial", *tensor);
  }
  if (tir::upper_bound(loop.trips) <= 0) return skip(call, loop);
  if (auto results = loop.trips == Expr(1) ? unroll(call, loop, for_any_loop, 1) : std::nullopt)
    return *std::move(results);

  // An error in this trip is the model's own. Later ones may come from making a region.
  const Trial first = try_trip(call, loop, 0, loop.initial);
  require_same_element_types(loop.initial, first.trip.carried);
  const bool keeps_sizes = std::ranges::equal(loop.initial, first.trip.carried, has_same_size);
  const Budget budget = first.is_known                      ? for_shape_arithmetic
                        : keeps_sizes && !loop.is_irregular ? for_any_loop
                                                            : for_changing_sizes;
  const bool may_be_short = loop.trips.as_int() <= budget.trips || first.trip.goes_on;
  if (auto results = may_be_short ? unroll(call, loop, budget, std::ssize(first.nodes)) : std::nullopt)
    return *std::move(results);
  if (may_peel && !keeps_sizes && settles_after_broadcast(call, loop)) return peel(call, loop);

  const size_t start = call.translator().node_count();
  try {
    return emit_region(call, loop, first);
  } catch (const Error&) {
    call.translator().take_nodes_since(start);
    std::optional<LoopResults> results;
    if (!may_peel || !attempt(call, [&] { results = peel(call, loop); }))
      results = unroll(call, loop, as_last_resort, std::ssize(first.nodes));
    if (results) return *std::move(results);
    throw;
  }
}

}  // namespace

LoopResults emit_loop(Call& call, const LoopForm& loop) { return emit_best(call, loop, true); }

}  // namespace heddle::importer
