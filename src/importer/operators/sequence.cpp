#include "importer/sequence.h"

#include "importer/operators.h"
#include "importer/translator.h"
#include "importer/value_ranges.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/printer.h"
#include "topi/creation.h"
#include "topi/movement.h"
#include "topi/reduction.h"
#include "topi/scan.h"

namespace heddle::importer {
namespace {

using tir::Indices;

/// Up to here, each piece of a split is a part of its own.
constexpr int64_t few_pieces = 16;

Sequence first_input(Call& call) {
  const Operand operand = call.operand(0);
  return sequence_in(operand, "its first input");
}

/// Input `i` as a position from 0 up to `end`. A negative one counts back from `length`.
Expr position(Call& call, size_t i, const Expr& length, const Expr& end) {
  const Tensor given = call.input(i);
  topi::require_integer(given);
  const Expr element = topi::only_element(given);
  const auto wrapped = [&](const Expr& index) {
    const Expr wide = cast(DType::i64, index);
    return select(wide < 0 && wide >= -length, wide + length, wide);
  };
  const auto known = call.known_elements(given);
  if (!known) {
    call.require(0 < end, "the sequence is empty");
    return call.measure_within(topi::full({}, checked_index(wrapped(element), end)),
                               {0, tir::upper_bound(end) - 1});
  }
  const Expr index = simplify(cast(DType::i64, known->front()));
  const Expr place = simplify(index.as_int().value_or(0) < 0 ? index + length : wrapped(index));
  call.require(0 <= place && place < end,
               fmt::format("position {} is outside a sequence of {} items", to_text(index), to_text(length)));
  return place;
}

Results at(Call& call) {
  const Sequence sequence = first_input(call);
  const Expr length = length_of(sequence);
  return item_at(call, sequence, position(call, 1, length, length));
}

Results insert(Call& call) {
  Sequence sequence = first_input(call);
  const Tensor item = call.input(1);
  if (!call.has_input(2)) {
    sequence.parts.emplace_back(item);
    return call.results({sequence});
  }
  const Expr length = length_of(sequence);
  return call.results({with_item(call, sequence, position(call, 2, length, length + 1), item)});
}

Results erase(Call& call) {
  const Sequence sequence = first_input(call);
  const Expr length = length_of(sequence);
  call.require(0 < length, "the sequence is empty");
  return call.results({without_item(
      call, sequence, call.has_input(1) ? position(call, 1, length, length) : simplify(length - 1))});
}

Results construct(Call& call) {
  topi::require_same_dtype(call.inputs());
  return call.results({sequence_of(call.inputs())});
}

Results empty(Call& call) {
  call.ignore("dtype");
  return call.results({Sequence()});
}

/// Pieces of `size` along `axis`, of which the last may be smaller.
Sequence chunks_of(const Tensor& x, int axis, const Expr& size) {
  const Expr& extent = x.shape()[axis];
  const Expr count = simplify(ceil_div(extent, size));
  const auto size_of_piece = [&](const Expr& k) { return simplify(min(size, extent - k * size)); };
  if (count.as_int().value_or(INT64_MAX) <= few_pieces && count != Expr(0)) {
    Shape sizes;
    for (int64_t k = 0; k < count.int_value(); ++k) sizes.push_back(size_of_piece(k));
    return sequence_of(topi::split(x, axis, sizes));
  }
  const bool is_even = topi::is_same_extent(floor_mod(extent, size), 0);
  const Expr room = is_even ? size : simplify(min(size, extent));
  Run run = run_of(compute(
      "split", topi::inserted(topi::replaced(x.shape(), axis, room), 0, count), [&](const Indices& i) {
        const Expr place = i[0] * size + i[axis + 1];
        return x(topi::replaced(topi::subrange(i, 1), axis, is_even ? place : min(place, extent - 1)));
      }));
  if (!is_even) run.shape[axis] = min(size, extent - run.index * size);
  return {{run}};
}

/// Pieces whose number is symbolic, so that their sizes stay in a tensor.
Sequence pieces_of(Call& call, const Tensor& x, int axis, const Tensor& given) {
  topi::require_integer(given);
  const Expr& extent = x.shape()[axis];
  const std::string mismatch =
      fmt::format("the sizes of the pieces do not add up to axis {}: {}", axis, topi::describe(x));
  // PyTorch exports repeat_interleave with a row of ones, and needs the pieces to have a fixed size.
  Translator& translator = call.translator();
  const auto [least, most] =
      ValueRanges(translator.graph(), translator.known_values()).of(call.value_of(given));
  if (least == most && least > 0 && least <= tir::upper_bound(extent)) {
    call.require(eq(given.shape()[0] * least, extent), mismatch);
    return chunks_of(x, axis, least);
  }
  const Tensor sizes = call.emit("sizes", compute("sizes", given.shape(), [&](const Indices& i) {
                                   return checked_index(cast(DType::i64, given(i)), extent + 1);
                                 }));
  const Tensor total = topi::sum(sizes, {0}, topi::Dims::drop);
  call.require(eq(call.measure(topi::full({}, min(total(), extent + 1)), extent + 1), extent), mismatch);
  const Tensor starts = call.emit("starts", topi::cumulative_sum(call, sizes, 0, {.exclusive = true}));
  Run run = run_of(compute("split", topi::inserted(x.shape(), 0, sizes.shape()[0]), [&](const Indices& i) {
    const Expr place = checked_index(min(starts(i[0]) + i[axis + 1], extent - 1), extent);
    return x(topi::replaced(topi::subrange(i, 1), axis, place));
  }));
  run.shape[axis] = sizes(run.index);
  return {{run}};
}

Results split(Call& call) {
  const Tensor x = call.input(0);
  const int axis = topi::resolve_axis(call.integer("axis", 0), x);
  const bool keeps_axis = call.flag("keepdims", true);
  if (call.has_input(1) && call.input(1).rank() == 1 && !call.input(1).shape()[0].as_int())
    return call.results({pieces_of(call, x, axis, call.input(1))});
  const Shape sizes = call.has_input(1) ? call.extents(1) : Shape{1};
  if (call.has_input(1) && call.input(1).rank() > 0)
    return call.results({sequence_of(topi::split(x, axis, sizes))});
  // The specification has a given size overrule keepdims, but PyTorch exports unbind with a size of 1.
  if (!keeps_axis && topi::is_one(sizes[0])) {
    const Ints order =
        concatenate(Ints{axis}, topi::axis_range(0, axis), topi::axis_range(axis + 1, x.rank()));
    return call.results({Sequence{{run_of(axis == 0 ? x : topi::transpose(x, order))}}});
  }
  call.require(0 < sizes[0],
               fmt::format("the size of a piece is {}, and must be positive", to_text(sizes[0])));
  return call.results({chunks_of(x, axis, simplify(max(sizes[0], 1)))});
}

Results concat(Call& call) {
  const auto axis = call.required<int64_t>("axis");
  return call.flag("new_axis") ? stacked(call, first_input(call), axis)
                               : concatenated(call, first_input(call), axis);
}

Operand optional_operand(Call& call) { return call.has_input(0) ? call.operand(0) : Operand(); }

Results optional(Call& call) {
  call.ignore("type");
  return call.results({optional_operand(call)});
}

Results has_element(Call& call) {
  return topi::full({}, tir::boolean(!std::holds_alternative<std::monostate>(optional_operand(call))));
}

Results get_element(Call& call) {
  const Operand element = call.operand(0);
  if (std::holds_alternative<std::monostate>(element)) fail("the optional is empty");
  return call.results({element});
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", concat},
      {"Optional", optional},
      {"OptionalGetElement", get_element},
      {"OptionalHasElement", has_element, {}, {0}},
      {"SequenceAt", at},
      {"SequenceConstruct", construct},
      {"SequenceEmpty", empty},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", [](Call& call) { return topi::full({}, length_of(first_input(call))); }, {}, {0}},
      {"SplitToSequence", split, {1}},
  };
}

}  // namespace heddle::importer
