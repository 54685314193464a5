#include "topi/selection.h"

#include "importer/operators.h"
#include "topi/gather.h"
#include "topi/movement.h"
#include "topi/sort.h"

namespace heddle::importer {
namespace {

/// The first input and the axis to select along. With no axis given, the input is flattened.
std::pair<Tensor, int64_t> operand_and_axis(Call& call) {
  const Tensor x = call.input(0);
  if (const auto axis = call.find<int64_t>("axis")) return {x, *axis};
  return {topi::reshape(x, {element_count(x.shape())}), 0};
}

Results compress(Call& call) {
  const auto [x, axis] = operand_and_axis(call);
  return topi::compress(call, x, call.input(1), axis);
}

Results unique(Call& call) {
  using topi::UniqueOrder;
  const auto [x, axis] = operand_and_axis(call);
  const topi::Unique parts = topi::unique(
      call, x, axis, call.flag("sorted", true) ? UniqueOrder::ascending : UniqueOrder::first_occurrence);
  return {parts.values, parts.first_positions, parts.inverse, parts.counts};
}

Expr top_count(Call& call, const Expr& extent) {
  if (call.opset() < 10) return call.required<int64_t>("k");
  topi::only_element(call.input(1));
  return call.extents(1, extent)[0];
}

Results top_k(Call& call) {
  const Tensor x = call.input(0);
  const int axis = topi::resolve_axis(call.integer("axis", -1), x);
  const bool wants_least = call.opset() >= 11 && !call.flag("largest", true);
  if (call.opset() >= 11) call.flag("sorted");  // Sorted results serve either way.
  const Tensor positions = topi::top_positions(call, x, axis, top_count(call, x.shape()[axis]),
                                               wants_least ? topi::Extreme::least : topi::Extreme::greatest);
  return {topi::gather_elements(x, positions, axis), positions};
}

}  // namespace

Operators selection_operators() {
  return {
      {"Compress", compress},
      {"NonZero", [](Call& call) { return topi::nonzero(call, call.input(0)); }},
      {"TopK", top_k, {1}},
      {"Unique", unique},
  };
}

}  // namespace heddle::importer
