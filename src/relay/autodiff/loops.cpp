#include <tuple>

#include "relay/autodiff/control_flow.h"
#include "relay/autodiff/reads.h"
#include "relay/regions.h"
#include "relay/uses.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "topi/creation.h"
#include "topi/elementwise.h"

namespace heddle::relay {

using tir::Expr;
using tir::Indices;
using tir::Tensor;

namespace {

std::vector<ValueId> results_of(const Graph& body, const std::vector<size_t>& positions) {
  return map_to_vector(pick(body.outputs, positions), &Output::value);
}

/// The positions of the inputs that both vary and are useful in some trip. The carried ones are results too.
std::vector<size_t> active_inputs(const Graph& body, const tir::Differentiation& activity) {
  std::vector<size_t> varying = activity.wrt;
  std::vector<size_t> useful = activity.of;
  for (size_t count = 0; count < varying.size() + useful.size();) {
    count = varying.size() + useful.size();
    const std::vector<bool> varies = find_varying_values(body, pick(body.inputs, varying));
    const std::vector<bool> is_useful = find_useful_values(body, results_of(body, useful));
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      if (varies[body.outputs[i].value]) push_unique(varying, i);
      if (is_useful[body.inputs[i]]) push_unique(useful, i);
    }
  }
  const std::vector<bool> is_useful = find_useful_values(body, results_of(body, useful));
  std::erase_if(varying, [&](size_t i) {
    return i < body.outputs.size() ? !contains(useful, i) : !is_useful[body.inputs[i]];
  });
  std::ranges::sort(varying);
  return varying;
}

/// Adds to a loop's carried values, which come before its other inputs. Gives the loop's new result.
ValueId carry(Graph& graph, Node& node, ValueId initial, ValueId input, ValueId result) {
  Graph& body = node.regions[0];
  std::erase(body.inputs, input);
  body.inputs.insert(body.inputs.begin() + std::ssize(node.outputs), input);
  node.inputs.insert(node.inputs.begin() + std::ssize(node.outputs), initial);
  body.outputs.push_back({body.values[result].name, result});
  return node.outputs.emplace_back(add_value_like(graph, initial, ".last"));
}

/// Gives what `row`, a value of the loop's region, is in each trip, stacked along a new first axis.
ValueId stack(Stages& stages, Node& node, ValueId row) {
  Graph& body = node.regions[0];
  const Loop& loop = *node.as<Loop>();
  const Value like = body.values[row];
  const ValueId zeros =
      stages.store(topi::full(concatenate({loop.trips}, like.shape), tir::int_constant(like.dtype, 0)));
  const ValueId rows = add_input_like(body, stages.graph().values[zeros]);
  return carry(stages.graph(), node, zeros, rows, add_row_update(body, rows, row, loop, node.origins));
}

Tensor row_of(const Tensor& rows, const Expr& index) {
  return compute("row", topi::without(rows.shape(), 0),
                 [&](const Indices& i) { return rows(topi::inserted(i, 0, index)); });
}

Tensor given_or_zeros(const Tensors& given, const std::vector<size_t>& positions, size_t position,
                      const Tensor& like) {
  const auto index = index_of(positions, position);
  return index ? given[*index] : zeros_like(like);
}

/// By position: the row that each trip writes, for the results that are only written, and in full.
std::map<size_t, ValueId> find_stacked_rows(const Node& node) {
  const Graph& body = node.regions[0];
  const Loop& loop = *node.as<Loop>();
  const std::vector<int> uses = count_uses(body);
  std::map<size_t, ValueId> rows;
  for (const Node& update : body.nodes) {
    const auto position = writes_row(update) ? index_of(body.inputs, update.inputs[1]) : std::nullopt;
    if (!position || *position >= body.outputs.size() || body.outputs[*position].value != update.outputs[0])
      continue;
    if (uses[update.inputs[1]] == 1 && uses[update.outputs[0]] == 1 &&
        topi::is_same_extent(body.values[update.outputs[0]].shape[0], loop.trips))
      rows[*position] = update.inputs[0];
  }
  return rows;
}

/// Whether the node only picks elements of its one input, by the loop's iteration and nothing else that
/// changes.
bool is_slice(const Node& node, const Graph& body, const Loop& loop) {
  if (!is_computed(node) || node.inputs.size() != 1 || !contains(node.definition->dims, loop.iteration))
    return false;
  const auto uses_iteration = [&](const Expr& extent) { return uses(extent, loop.iteration); };
  const auto is_measured_here = [&](const Node& other) {
    return other.as<Measure>() != nullptr && contains(node.definition->dims, other.as<Measure>()->dim);
  };
  const Tensors results = call(*node.definition, node.definition->inputs);
  const tir::Definition& definition = *results[0]->definition;
  return results.size() == 1 && !definition.combiner && loads_in(definition.values[0]) == definition.values &&
         !definition.values[0]->buffer->definition &&
         std::ranges::none_of(results[0].shape(), uses_iteration) &&
         std::ranges::none_of(body.nodes, is_measured_here);
}

/// Builds the reversed loop. It carries the cotangents of the carried values, and for each other input either
/// a running sum or, if the trips only take slices of that, the slices' cotangents.
class LoopReverser {
 public:
  LoopReverser(Stages& stages, const Node& forward, const tir::Differentiation& activity)
      : outer_(stages),
        forward_(forward),
        body_(forward.regions[0]),
        loop_(*forward.as<Loop>()),
        activity_(activity),
        active_(active_inputs(body_, activity)),
        rows_(find_stacked_rows(forward)),
        iteration_(
            tir::make_dim(fmt::format("{}_back{}", loop_.iteration->name, stages.graph().values.size()),
                          loop_.iteration->range)),
        trip_(simplify(loop_.trips - 1 - iteration_)),
        node_{.op = forward.op + "_grad",
              .origins = forward.origins,
              .action = Loop{iteration_, loop_.trips},
              .regions = {Graph()}},
        inner_(node_.regions[0]) {
    inner_.attribute_to(forward.origins);
  }

  Tensors append(const Tapes& tapes, const Tensors& given) {
    replay(tapes);
    std::map<size_t, Tensor> initial;
    std::map<size_t, ValueId> cotangents;  // Of the trip's results.
    Derivative derivative;
    for (const size_t i : active_) {
      if (i < forward_.outputs.size()) {
        const Tensor cotangent =
            outer_.stored(given_or_zeros(given, activity_.of, i, outer_.tensor(forward_.outputs[i])));
        initial[i] = cotangent;
        cotangents[i] = rows_.contains(i) ? inner_.store(row_of(pass_in(outer_.store(cotangent)), trip_))
                                          : add_region_value(cotangent);
        derivative.of.push_back(copy_of(rows_.contains(i) ? rows_.at(i) : body_.outputs[i].value));
      }
      for (const ValueId source : sources_for(i)) derivative.wrt.push_back(copy_of(source));
    }
    std::vector<ValueId> seeds;
    for (const auto& [i, cotangent] : cotangents) seeds.push_back(cotangent);
    const std::vector<ValueId> gradients = add_gradients(inner_.graph(), derivative, seeds);

    std::map<size_t, Tensor> found;
    auto gradient = gradients.begin();
    std::vector<std::tuple<size_t, const Node*, ValueId>> stacks;
    for (const size_t i : active_) {
      if (rows_.contains(i)) continue;
      if (i < forward_.outputs.size()) {
        found[i] = outer_.tensor(
            carry(outer_.graph(), node_, outer_.store(initial.at(i)), cotangents.at(i), *gradient++));
        continue;
      }
      const std::vector<const Node*> slices = slices_of(i);
      for (const Node* slice : slices) stacks.emplace_back(i, slice, stack(outer_, node_, *gradient++));
      if (slices.empty()) found[i] = sum_over_trips(*gradient++);
    }
    if (!node_.outputs.empty()) outer_.graph().nodes.push_back(node_);
    for (const auto& [i, slice, rows] : stacks) {
      const Tensor part = unsliced(*slice, outer_.tensor(rows));
      found[i] = found.contains(i) ? accumulate(found.at(i), part) : part;
    }
    return map_to_vector(activity_.wrt, [&](size_t i) {
      return found.contains(i) ? found.at(i) : zeros_like(outer_.tensor(forward_.inputs[i]));
    });
  }

 private:
  /// Appends the forward trip to the region.
  void replay(const Tapes& tapes) {
    Graph trip = body_;
    std::vector<ValueId> inputs;
    for (size_t i = 0; i < forward_.inputs.size(); ++i) {
      const Tensor whole = pass_in(tapes.contains(i) ? tapes.at(i) : forward_.inputs[i]);
      inputs.push_back(inner_.store(tapes.contains(i) ? row_of(whole, trip_) : whole));
    }
    std::erase_if(trip.nodes, [&](const Node& node) {
      return writes_row(node) && rows_.contains(index_of(body_.inputs, node.inputs[1]).value_or(SIZE_MAX));
    });
    trip.outputs.clear();
    for (ValueId id = 0; id < std::ssize(trip.values); ++id) trip.outputs.push_back({.value = id});
    copies_ = inline_region(inner_.graph(), trip, inputs, {{loop_.iteration, trip_}});
  }

  ValueId copy_of(ValueId value) const { return copies_[value]; }

  /// Makes a value of the outer graph an input that every trip reads.
  Tensor pass_in(ValueId value) {
    node_.inputs.push_back(value);
    return inner_.tensor(add_input_like(inner_.graph(), outer_.graph().values[value]));
  }

  /// For `carry` to make an input of.
  ValueId add_region_value(const Tensor& like) {
    return inner_.graph().add_value({"carried", like.dtype(), like.shape()});
  }

  /// The nodes that read an input, if all are slices.
  std::vector<const Node*> slices_of(size_t input) const {
    std::vector<const Node*> slices;
    for (const Node& node : body_.nodes) {
      if (contains(node.inputs, body_.inputs[input]) && is_slice(node, body_, loop_)) slices.push_back(&node);
    }
    const bool is_sliced =
        input >= body_.outputs.size() && count_uses(body_)[body_.inputs[input]] == std::ssize(slices);
    return is_sliced ? slices : std::vector<const Node*>();
  }

  /// The values of a trip whose gradients make up that of an input.
  std::vector<ValueId> sources_for(size_t input) const {
    if (rows_.contains(input)) return {};
    const std::vector<const Node*> slices = slices_of(input);
    if (slices.empty()) return {body_.inputs[input]};
    return map_to_vector(slices, [](const Node* slice) { return slice->outputs[0]; });
  }

  Tensor sum_over_trips(ValueId gradient) {
    const Tensor term = topi::widen(inner_.tensor(gradient));
    const ValueId sum = add_region_value(term);
    const ValueId next = inner_.store(accumulate(inner_.tensor(sum), term));
    const ValueId total = carry(outer_.graph(), node_, outer_.store(zeros_like(term)), sum, next);
    return topi::cast(inner_.tensor(gradient).dtype(), outer_.tensor(total));
  }

  /// The adjoint of what a slice reads, from its cotangent in each trip, last first.
  Tensor unsliced(const Node& slice, const Tensor& rows) {
    const Tensor source = slice.definition->inputs[0];
    const Tensor sliced = call(*slice.definition, {source})[0];
    const tir::Axis trip = tir::make_axis("trip", loop_.trips);
    const std::vector<tir::Axis>& spatial = sliced->definition->spatial;
    const tir::Adjoint read{
        .leaf = substitute(sliced->definition->values[0], {{loop_.iteration, trip.var}}),
        .value = topi::widen(rows(concatenate({loop_.trips - 1 - trip.var}, vars_of(spatial))))};
    return adjoint_of_reads(outer_, "slice_grad", concatenate({trip}, spatial), {read});
  }

  Stages& outer_;
  const Node& forward_;
  const Graph& body_;
  const Loop& loop_;
  const tir::Differentiation& activity_;
  const std::vector<size_t> active_;
  const std::map<size_t, ValueId> rows_;
  const tir::Var iteration_;
  const Expr trip_;  ///< Of the forward loop.
  Node node_;
  Stages inner_;
  std::vector<ValueId> copies_;  ///< By value of the forward region.
};

}  // namespace

Tensors append_loop_with_tangents(Stages& stages, Node node, const tir::Differentiation& activity,
                                  const Tensors& given) {
  Graph& graph = stages.graph();
  Graph& body = node.regions[0];
  const std::vector<size_t> active = active_inputs(body, activity);
  std::vector<size_t> carried = active;
  std::erase_if(carried, [&](size_t i) { return i >= node.outputs.size(); });
  const std::vector<ValueId> initial = map_to_vector(active, [&](size_t i) {
    return stages.store(given_or_zeros(given, activity.wrt, i, stages.tensor(node.inputs[i])));
  });
  const Derivative derivative{.of = results_of(body, carried), .wrt = pick(body.inputs, active)};
  const std::vector<ValueId> inputs =
      map_to_vector(initial, [&](ValueId tangent) { return add_input_like(body, graph.values[tangent]); });
  const std::vector<ValueId> results = add_tangents(body, derivative, inputs);

  Tensors tangents;
  for (size_t k = 0; k < carried.size(); ++k)
    tangents.push_back(stages.tensor(carry(graph, node, initial[k], inputs[k], results[k])));
  node.inputs.insert(node.inputs.end(), initial.begin() + std::ssize(carried), initial.end());
  const Node& appended = graph.nodes.emplace_back(std::move(node));
  return map_to_vector(activity.of, [&](size_t i) {
    return given_or_zeros(tangents, carried, i, stages.tensor(appended.outputs[i]));
  });
}

Tapes append_loop_with_tapes(Stages& stages, Node node) {
  const Loop& loop = *node.as<Loop>();
  if (loop.is_conditional || tir::upper_bound(loop.trips) > INT32_MAX)
    fail("reverse mode needs to know its number of trips, from a constant or a shape, before it starts");
  const std::map<size_t, ValueId> rows = find_stacked_rows(node);
  const size_t carried = node.outputs.size();
  Tapes tapes;
  for (size_t i = 0; i < carried; ++i) {
    if (!rows.contains(i)) tapes[i] = stack(stages, node, node.regions[0].inputs[i]);
  }
  stages.graph().nodes.push_back(std::move(node));
  return tapes;
}

Tensors append_reversed_loop(Stages& stages, const Node& node, const Tapes& tapes,
                             const tir::Differentiation& activity, const Tensors& given) {
  return LoopReverser(stages, node, activity).append(tapes, given);
}

}  // namespace heddle::relay
