#include "importer/control.h"

#include "importer/operators.h"
#include "importer/sequence.h"
#include "importer/translator.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "topi/corners.h"
#include "topi/creation.h"
#include "topi/functions.h"
#include "topi/scan.h"

namespace heddle::importer {
namespace {

using tir::Indices;

Results branch(Call& call) {
  const auto arm = [&](const std::string& name) -> Arm {
    return [&call, graph = call.required<Subgraph>(name)] {
      return call.translator().translate_subgraph(*graph, {});
    };
  };
  return call.results(emit_branch(call, call.input(0), arm("then_branch"), arm("else_branch")));
}

Operands operands_between(Call& call, size_t begin, size_t end) {
  Operands operands;
  for (size_t i = begin; i < end; ++i) operands.push_back(call.operand(i));
  return operands;
}

/// The body's results after the first `skipped` and those that are carried.
size_t count_rows(const FileGraph& body, size_t skipped, size_t carried) {
  if (body.outputs.size() < skipped + carried)
    fail("its body has {} outputs, but needs at least {}", body.outputs.size(), skipped + carried);
  return body.outputs.size() - skipped - carried;
}

Trip to_trip(std::span<const Operand> results, size_t carried) {
  return {{results.begin(), results.begin() + static_cast<std::ptrdiff_t>(carried)},
          map_to_vector(results.subspan(carried),
                        [](const Operand& row) { return tensor_in(row, "a scan output"); })};
}

/// One integer as an extent of at most `most`. A negative one gives 0.
Expr trip_count(Call& call, const Tensor& count, const Expr& most) {
  topi::require_integer(count);
  const Expr element = cast(DType::i64, topi::only_element(count));
  if (const auto known = call.known_elements(count))
    return simplify(topi::clamp(cast(DType::i64, known->front()), 0, most));
  return call.measure(topi::full({}, topi::clamp(element, 0, most)), most);
}

/// A count that is an input of the model may have been given a range, which then sets the loop's room.
Expr trips_of_loop(Call& call) {
  const Tensor count = call.input(0);
  topi::only_element(count);
  const relay::ValueId value = call.value_of(count);
  const bool has_range = contains(call.translator().graph().inputs, value) &&
                         !call.translator().data_sizes().follows_an_input(call, value);
  return has_range ? simplify(max(call.extents(0)[0], 0)) : trip_count(call, count, endless);
}

/// One value for an input of a body, which may declare it to be a scalar or a vector.
Tensor as_declared(const FileGraph& body, size_t input, const Expr& value) {
  const bool has_shape = input < body.inputs.size() && body.inputs[input].shape;
  return topi::full(Shape(has_shape ? body.inputs[input].shape->size() : 0, 1), value);
}

Results loop(Call& call) {
  const auto body = call.required<Subgraph>("body");
  LoopForm form{.starts = call.optional_input(1), .initial = operands_between(call, 2, call.input_count())};
  if (call.has_input(0)) form.trips = trips_of_loop(call);
  form.row_count = count_rows(*body, 1, form.initial.size());
  // With a count and no condition, the specification has the body's condition ignored.
  const bool heeds_condition = call.has_input(1) || !call.has_input(0);
  form.body = [&](const Expr& iteration, const Operands& carried) {
    const Operands counters = {call.emit("iteration", as_declared(*body, 0, iteration)),
                               call.emit("condition", as_declared(*body, 1, tir::boolean(true)))};
    const Operands results = call.translator().translate_subgraph(*body, concatenate(counters, carried));
    Trip trip = to_trip(std::span(results).subspan(1), carried.size());
    if (heeds_condition) trip.goes_on = tensor_in(results[0], "the condition");
    return trip;
  };
  LoopResults results = emit_loop(call, form);
  for (const Sequence& rows : results.rows) results.carried.emplace_back(stacked(call, rows, 0));
  return call.results(results.carried);
}

/// The extent that all the tensors have along their axes.
Expr common_extent(const Tensors& tensors, const Ints& axes) {
  const Expr& extent = tensors[0].shape()[topi::resolve_axis(axes[0], tensors[0])];
  for (size_t k = 1; k < tensors.size(); ++k) {
    if (!topi::may_agree(tensors[k].shape()[topi::resolve_axis(axes[k], tensors[k])], extent))
      fail("the scanned axes differ in size: {}", topi::describe({tensors[0], tensors[k]}));
  }
  return extent;
}

class Scan {
 public:
  explicit Scan(Call& call) : call_(call), body_(call.required<Subgraph>("body")) {
    const size_t first = call.opset() < 9 ? 1 : 0;
    const auto count = call.required<int64_t>("num_scan_inputs");
    if (count < 1 || count + first > call.input_count())
      fail("num_scan_inputs is {}, but there are {} inputs", count, call.input_count());
    for (size_t i = first; i < call.input_count(); ++i) inputs_.push_back(call.input(i));
    state_count_ = inputs_.size() - count;
    const size_t rows = count_rows(*body_, 0, state_count_);
    input_axes_ = list("scan_input_axes", count);
    input_directions_ = directions(call.opset() < 9 ? "directions" : "scan_input_directions", count);
    output_axes_ = list("scan_output_axes", rows);
    output_directions_ = directions("scan_output_directions", rows);
  }

  Results convert() { return call_.opset() < 9 ? for_each_in_batch() : Results(scan(inputs_, std::nullopt)); }

 private:
  Ints list(const std::string& name, size_t count) {
    Ints values = call_.find<Ints>(name).value_or(Ints(count));
    if (values.size() != count) fail("attribute {} has {} entries, and needs {}", name, values.size(), count);
    return values;
  }

  Ints directions(const std::string& name, size_t count) {
    Ints values = list(name, count);
    if (std::ranges::any_of(values, [](int64_t value) { return value != 0 && value != 1; }))
      fail("attribute {} must hold 0 or 1, not [{}]", name, join(values));
    return values;
  }

  /// Takes only `length` steps if that is given, and then pads the rows with zeros.
  Tensors scan(const Tensors& inputs, const topi::OptionalTensor& length) {
    const auto first_scanned = inputs.begin() + static_cast<std::ptrdiff_t>(state_count_);
    const Tensors scanned(first_scanned, inputs.end());
    const Expr extent = common_extent(scanned, input_axes_);
    const Expr trips = length ? trip_count(call_, *length, extent) : extent;
    const auto body = [&](const Expr& iteration, Operands operands) {
      for (size_t k = 0; k < scanned.size(); ++k) {
        const Expr index = input_directions_[k] == 0 ? iteration : trips - 1 - iteration;
        operands.emplace_back(
            call_.emit("slice", slice_at(scanned[k], topi::resolve_axis(input_axes_[k], scanned[k]), index)));
      }
      return to_trip(call_.translator().translate_subgraph(*body_, operands), state_count_);
    };
    const LoopResults last = emit_loop(call_, {.trips = trips,
                                               .initial = {inputs.begin(), first_scanned},
                                               .row_count = output_axes_.size(),
                                               .body = body});
    Tensors results =
        map_to_vector(last.carried, [](const Operand& state) { return tensor_in(state, "a state"); });
    for (size_t k = 0; k < last.rows.size(); ++k) {
      Tensor rows = stacked(call_, last.rows[k], output_axes_[k]);
      if (output_directions_[k] != 0) rows = topi::reversed(rows, topi::resolve_axis(output_axes_[k], rows));
      results.push_back(length ? topi::padded_to(rows, topi::replaced(rows.shape(), 0, extent)) : rows);
    }
    return results;
  }

  /// At opset 8, every input and output has a batch axis in front.
  Results for_each_in_batch() {
    const Tensors batched = call_.has_input(0) ? concatenate(inputs_, {call_.input(0)}) : inputs_;
    const auto body = [&](const Expr& iteration, const Operands& /*carried*/) {
      Tensors inputs = map_to_vector(
          batched, [&](const Tensor& x) { return call_.emit("slice", slice_at(x, 0, iteration)); });
      const topi::OptionalTensor length = call_.has_input(0) ? std::optional(inputs.back()) : std::nullopt;
      inputs.resize(inputs_.size());
      return Trip{.rows = scan(inputs, length)};
    };
    const LoopResults all = emit_loop(call_, {.trips = common_extent(batched, Ints(batched.size())),
                                              .row_count = body_->outputs.size(),
                                              .body = body});
    return map_to_vector(all.rows, [&](const Sequence& rows) { return stacked(call_, rows, 0); });
  }

  Call& call_;
  Subgraph body_;
  Tensors inputs_;  ///< The states, and then those that are scanned.
  size_t state_count_ = 0;
  Ints input_axes_;
  Ints input_directions_;
  Ints output_axes_;
  Ints output_directions_;
};

Results sequence_map(Call& call) {
  const auto body = call.required<Subgraph>("body");
  const Operand first = call.operand(0);
  const Operands inputs = operands_between(call, 0, call.input_count());
  const Expr length = length_of(sequence_in(first, "its first input"));
  for (const Operand& input : inputs) {
    const auto* sequence = std::get_if<Sequence>(&input);
    if (sequence != nullptr && !topi::may_agree(length_of(*sequence), length))
      fail("the sequences differ in length");
  }
  if (length == Expr(0)) return call.results(Operands(body->outputs.size(), Sequence()));
  const auto apply = [&](const Expr& iteration, const Operands& /*carried*/) {
    const Operands items = map_to_vector(inputs, [&](const Operand& input) {
      const auto* sequence = std::get_if<Sequence>(&input);
      return sequence != nullptr ? Operand(call.emit("item", item_at(call, *sequence, iteration))) : input;
    });
    return to_trip(call.translator().translate_subgraph(*body, items), 0);
  };
  const LoopResults results = emit_loop(
      call, {.trips = length, .row_count = body->outputs.size(), .body = apply, .is_irregular = true});
  return call.results({results.rows.begin(), results.rows.end()});
}

}  // namespace

Operators control_operators() {
  return {
      {"If", branch},
      {"Loop", loop},
      {"Scan", [](Call& call) { return Scan(call).convert(); }},
      {"SequenceMap", sequence_map},
  };
}

}  // namespace heddle::importer
