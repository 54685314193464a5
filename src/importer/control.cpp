#include "importer/control.h"

#include <algorithm>

#include "importer/translator.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::importer {

Trip take_trip(Call& call, const LoopForm& loop, const Expr& iteration, const Operands& carried) {
  std::vector<Expr>& iterations = call.translator().iterations();
  iterations.push_back(iteration);
  Trip trip;
  try {
    trip = loop.body(iteration, carried);
  } catch (const Error&) {
    iterations.pop_back();
    throw;
  }
  iterations.pop_back();
  for (Operand& operand : trip.carried) {
    if (auto* tensor = std::get_if<Tensor>(&operand)) *tensor = call.emit("carried", *tensor);
  }
  for (Tensor& row : trip.rows) row = call.emit("row", row);
  return trip;
}

Trial try_trip(Call& call, const LoopForm& loop, const Expr& iteration, const Operands& carried) {
  const size_t start = call.translator().node_count();
  Trial trial{take_trip(call, loop, iteration, carried)};
  const auto is_known = [&](const Operand& operand) {
    const auto* tensor = std::get_if<Tensor>(&operand);
    return tensor != nullptr && !is_float(tensor->dtype()) && call.known_elements(*tensor);
  };
  trial.is_known =
      std::ranges::all_of(trial.trip.carried, is_known) && std::ranges::all_of(trial.trip.rows, is_known);
  trial.nodes = call.translator().take_nodes_since(start);
  return trial;
}

std::optional<Expr> known_condition(Call& call, const topi::OptionalTensor& condition) {
  if (!condition) return tir::boolean(true);
  topi::require_boolean(*condition);
  topi::only_element(*condition);
  const auto known = call.known_elements(*condition);
  return known ? std::optional(simplify(known->front())) : std::nullopt;
}

bool is_measured_by(std::span<const relay::Node> nodes, const Expr& expr) {
  return !expr.as_int() && std::ranges::any_of(nodes, [&](const relay::Node& node) {
    const auto* measure = node.as<relay::Measure>();
    return measure != nullptr && uses(expr, measure->dim);
  });
}

bool attempt(Call& call, const std::function<void()>& action) {
  const size_t start = call.translator().node_count();
  try {
    action();
    return true;
  } catch (const Error&) {
    call.translator().take_nodes_since(start);
    return false;
  }
}

}  // namespace heddle::importer
