#include "importer/sequence.h"

#include "importer/limits.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/corners.h"
#include "topi/creation.h"
#include "topi/movement.h"
#include "topi/reduction.h"
#include "topi/scan.h"

namespace heddle::importer {
namespace {

using Part = Sequence::Part;
using tir::Indices;

/// Reads through a tensor that is not a node yet, so that taking a part of it never computes the rest.
Expr element_of(const Tensor& x, const Indices& i) {
  const auto& definition = x->definition;
  if (!definition || definition->combiner) return x(i);
  return substitute(definition->values[x->result], tir::pair_up(vars_of(definition->spatial), i));
}

Shape room_of(const Run& run) { return topi::subrange(run.items.shape(), 1); }

Shape shape_at(const Run& run, const Expr& position) {
  return substitute(run.shape, {{run.index, position}});
}

Tensor extents_along(const Run& run, int64_t axis) {
  return tir::compute("extents", {run.count()}, [&](const Indices& i) { return shape_at(run, i[0])[axis]; });
}

Expr count_of(const Part& part) {
  const auto* run = std::get_if<Run>(&part);
  return run != nullptr ? run->count() : Expr(1);
}

Run as_run(const Part& part) {
  const auto* item = std::get_if<Tensor>(&part);
  if (item == nullptr) return std::get<Run>(part);
  return run_of(tir::compute(item->name(), topi::inserted(item->shape(), 0, 1),
                             [&](const Indices& i) { return element_of(*item, topi::subrange(i, 1)); }));
}

void require_readable(const Sequence& sequence) {
  if (sequence.earlier) fail("the sequence comes from an earlier trip, and can only be appended to");
}

/// Those that have items, or else one that tells their type.
std::vector<Part> filled_parts(const Sequence& sequence) {
  require_readable(sequence);
  if (sequence.parts.empty()) fail("the sequence is empty");
  std::vector<Part> parts = sequence.parts;
  std::erase_if(parts, [](const Part& part) { return count_of(part) == Expr(0); });
  return parts.empty() ? std::vector{sequence.parts[0]} : parts;
}

Tensor concat(Call& call, const Tensors& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return call.combine(parts, [&](const Tensors& some) { return topi::concat(some, axis); });
}

/// The shape of item `index` of several runs, whose first items are at `starts`.
Shape shape_among(std::span<const Run> runs, std::span<const Expr> starts, const Expr& index) {
  if (runs.size() == 1) return shape_at(runs[0], index - starts[0]);
  const size_t half = runs.size() / 2;
  Shape shape = shape_among(runs.first(half), starts, index);
  const Shape later = shape_among(runs.subspan(half), starts.subspan(half), index);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != later[axis])
      shape[axis] = if_then_else(index < starts[half], shape[axis], later[axis]);
  }
  return shape;
}

Tensor item_of(Call& call, const Run& run, const Expr& position) {
  Shape shape = shape_at(run, position);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = loads_in(shape[axis]).empty()
                      ? simplify(shape[axis])
                      : call.measure(topi::full({}, shape[axis]), room_of(run)[axis]);
  }
  return tir::compute(
      "item", shape, [&](const Indices& i) { return element_of(run.items, topi::inserted(i, 0, position)); });
}

/// `count` items, of which each is the one at `source` of its position.
Sequence rearranged(const Run& run, const Expr& count, const std::function<Expr(const Expr&)>& source) {
  const Tensor items = tir::compute(
      "items", topi::replaced(run.items.shape(), 0, simplify(max(count, 0))),
      [&](const Indices& i) { return element_of(run.items, topi::replaced(i, 0, source(i[0]))); });
  return {{Run{items, run.index, shape_at(run, source(run.index))}}};
}

/// The sequence with a part for each item, if their number is known.
std::optional<Sequence> taken_apart(Call& call, const Sequence& sequence) {
  if (length_of(sequence).as_int().value_or(INT64_MAX) > most_items) return std::nullopt;
  Sequence apart;
  for (const Part& part : sequence.parts) {
    const auto* run = std::get_if<Run>(&part);
    if (run == nullptr) apart.parts.push_back(part);
    if (run != nullptr && !run->count().as_int()) return std::nullopt;
    for (int64_t k = 0; run != nullptr && k < run->count().int_value(); ++k)
      apart.parts.emplace_back(item_of(call, *run, k));
  }
  return apart;
}

/// Requires the items to agree along every axis but `kept`, and gives them without padding there.
Run evened(Call& call, Run run, std::optional<int> kept = std::nullopt) {
  Shape shape = run.items.shape();
  for (const int64_t axis : ragged_axes(run)) {
    if (axis == kept) continue;
    const Tensor extents = call.emit("extents", extents_along(run, axis));
    const Tensor greatest = topi::max(extents, {0}, topi::Dims::drop);
    const Tensor least = topi::min(extents, {0}, topi::Dims::drop);
    const Expr most = call.measure(topi::full({}, max(greatest(), 0)), shape[axis + 1]);
    call.require(eq(call.measure(topi::full({}, min(least(), most)), shape[axis + 1]), most),
                 fmt::format("the tensors that it joins differ in size along axis {}", axis));
    run.shape[axis] = shape[axis + 1] = most;
  }
  run.items = topi::cropped_to(run.items, shape);
  return run;
}

Tensor concatenated(Call& call, const Run& given, int64_t along) {
  const int axis = topi::resolve_axis(along, static_cast<int>(given.shape.size()));
  const Run run = evened(call, given, axis);
  const Shape room = room_of(run);
  const auto read = [&](const Indices& i, const Expr& item, const Expr& place) {
    return element_of(run.items, topi::inserted(topi::replaced(i, axis, place), 0, item));
  };
  const Expr most = simplify(run.count() * room[axis]);
  if (ragged_axes(run).empty() || most == Expr(0)) {
    return tir::compute("concat", topi::replaced(room, axis, most), [&](const Indices& i) {
      return read(i, floor_div(i[axis], room[axis]), floor_mod(i[axis], room[axis]));
    });
  }
  const Tensor extents = call.emit("extents", extents_along(run, axis));
  const Tensor ends = call.emit("ends", topi::cumulative_sum(call, extents, 0));
  const Expr total = call.measure(topi::sum(extents, {0}, topi::Dims::drop), most);
  const tir::Axis item = tir::make_axis("item", run.count());
  const Tensor owners = call.emit(
      "owners", tir::reduce("owners", {total}, {item}, tir::sum_of(DType::i64),
                            [&](const Indices& i) { return cast(DType::i64, ends(item.var) <= i[0]); }));
  return tir::compute("concat", topi::replaced(room, axis, total), [&](const Indices& i) {
    const Expr owner = checked_index(owners(i[axis]), run.count());
    return read(i, owner, checked_index(i[axis] - ends(owner) + extents(owner), room[axis]));
  });
}

}  // namespace

Tensor slice_at(const Tensor& x, int axis, const Expr& index) {
  return compute("slice", topi::without(x.shape(), axis), [&](const Indices& i) {
    return topi::is_empty(x.shape()) ? tir::int_constant(x.dtype(), 0) : x(topi::inserted(i, axis, index));
  });
}

Run run_of(const Tensor& items) { return {items, tir::make_var("item"), topi::subrange(items.shape(), 1)}; }

Ints ragged_axes(const Run& run) {
  Ints axes = topi::axis_range(0, static_cast<int>(run.shape.size()));
  std::erase_if(axes, [&](int64_t axis) { return run.shape[axis] == run.items.shape()[axis + 1]; });
  return axes;
}

Run packed(Call& call, const Sequence& sequence) {
  const std::vector<Run> runs = map_to_vector(filled_parts(sequence), as_run);
  if (runs.size() == 1) return runs[0];
  Shape room = room_of(runs[0]);
  std::vector<Expr> starts = {0};
  for (const Run& run : runs) {
    if (run.shape.size() != room.size()) {
      fail(
          "the sequence has items of ranks {} and {}, so its length and positions must be known at compile "
          "time",
          room.size(), run.shape.size());
    }
    for (size_t axis = 0; axis < room.size(); ++axis)
      room[axis] = simplify(max(room[axis], room_of(run)[axis]));
    starts.push_back(simplify(starts.back() + run.count()));
  }
  const auto padded = [&](const Run& run) {
    return topi::padded_to(run.items, topi::inserted(room, 0, run.count()));
  };
  Run all = run_of(concat(call, map_to_vector(runs, padded), 0));
  all.shape = shape_among(runs, starts, all.index);
  return all;
}

Tensors to_tensors(const Run& run, const Ints& ragged) {
  return concatenate(Tensors{run.items},
                     map_to_vector(ragged, [&](int64_t axis) { return extents_along(run, axis); }));
}

Run from_tensors(std::span<const Tensor> tensors, const Ints& ragged) {
  Run run = run_of(tensors[0]);
  for (size_t k = 0; k < ragged.size(); ++k) run.shape[ragged[k]] = tensors[k + 1](run.index);
  return run;
}

Expr length_of(const Sequence& sequence) {
  require_readable(sequence);
  int64_t singles = 0;
  Expr others = 0;
  for (const Part& part : sequence.parts) {
    if (const auto* run = std::get_if<Run>(&part)) {
      others = others + run->count();
    } else {
      ++singles;
    }
  }
  return simplify(others + singles);
}

std::optional<Tensors> separate_items(const Sequence& sequence) {
  if (!std::ranges::all_of(sequence.parts,
                           [](const Part& part) { return std::holds_alternative<Tensor>(part); }))
    return std::nullopt;
  return map_to_vector(sequence.parts, [](const Part& part) { return std::get<Tensor>(part); });
}

Sequence sequence_of(const Tensors& items) { return {{items.begin(), items.end()}}; }

Tensor item_at(Call& call, const Sequence& sequence, const Expr& position) {
  require_readable(sequence);
  const tir::Analyzer known;
  Expr place = position;
  for (const Part& part : sequence.parts) {
    const auto* run = std::get_if<Run>(&part);
    if (known.can_prove(0 <= place && place < count_of(part)))
      return run != nullptr ? item_of(call, *run, place) : std::get<Tensor>(part);
    place = simplify(place - count_of(part));
  }
  return item_of(call, packed(call, sequence), position);
}

Sequence with_item(Call& call, const Sequence& sequence, const Expr& position, const Tensor& item) {
  const Expr length = length_of(sequence);
  Sequence longer = sequence;
  longer.parts.emplace_back(item);
  if (topi::is_same_extent(position, length)) return longer;
  if (auto apart = position.as_int() ? taken_apart(call, sequence) : std::nullopt) {
    apart->parts.emplace(apart->parts.begin() + position.int_value(), item);
    return *std::move(apart);
  }
  return rearranged(packed(call, longer), length + 1, [&](const Expr& k) {
    return select(k < position, k, select(eq(k, position), length, k - 1));
  });
}

Sequence without_item(Call& call, const Sequence& sequence, const Expr& position) {
  if (auto apart = position.as_int() ? taken_apart(call, sequence) : std::nullopt) {
    apart->parts.erase(apart->parts.begin() + position.int_value());
    return *std::move(apart);
  }
  return rearranged(packed(call, sequence), length_of(sequence) - 1,
                    [&](const Expr& k) { return select(k < position, k, k + 1); });
}

Tensor stacked(Call& call, const Sequence& sequence, int64_t axis) {
  const auto rows_of = [&](const Part& part) { return evened(call, as_run(part)).items; };
  Tensor rows = concat(call, map_to_vector(filled_parts(sequence), rows_of), 0);
  const int along = topi::resolve_axis(axis, rows.rank());
  if (along == 0) return rows;
  return topi::transpose(
      rows, concatenate(topi::axis_range(1, along + 1), {0}, topi::axis_range(along + 1, rows.rank())));
}

Tensor concatenated(Call& call, const Sequence& sequence, int64_t axis) {
  const auto joined = [&](const Part& part) {
    if (const auto* run = std::get_if<Run>(&part)) return concatenated(call, *run, axis);
    topi::resolve_axis(axis, std::get<Tensor>(part));
    return std::get<Tensor>(part);
  };
  return concat(call, map_to_vector(filled_parts(sequence), joined), axis);
}

}  // namespace heddle::importer
