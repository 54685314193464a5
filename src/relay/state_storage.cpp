// The half of state.h that decides how state is stored. state.cpp has the other.

#include <utility>

#include "relay/builder.h"
#include "relay/passes.h"
#include "relay/state.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"
#include "topi/tensor.h"

namespace heddle::relay {
namespace {

using tir::Analyzer;
using tir::Expr;
using tir::Indices;
using tir::Op;
using tir::Tensor;

/// The spellings of an append take a few dozen.
constexpr int64_t largest_formula = 1000;
constexpr const char* appends = "appends";

/// An element of a tensor that has no reduction behind it, in terms of placeholders alone.
Expr element_of(const Tensor& tensor, const Indices& indices) {
  if (!tensor->definition) return tensor(indices);
  const Expr formula = rewrite(tensor->definition->values[tensor->result], [](const Expr& part) {
    return part->op == Op::load ? element_of(part->buffer, part->operands) : part;
  });
  return substitute(formula, pair_up(vars_of(tensor->definition->spatial), indices));
}

/// Proves it one branch at a time.
bool are_equal(const Expr& left, const Expr& right, const Analyzer& known) {
  Expr a = known.simplify(left);
  Expr b = known.simplify(right);
  if (a == b) return true;
  if (a->op != Op::if_then_else) std::swap(a, b);
  if (a->op != Op::if_then_else) return false;
  const auto are_equal_where = [&](const Expr& condition, const Expr& branch) {
    Analyzer inside = known;
    inside.assume(condition);
    return are_equal(branch, b, inside);
  };
  return are_equal_where(a->operands[0], a->operands[1]) && are_equal_where(!a->operands[0], a->operands[2]);
}

/// The values that are made by moving the elements of one origin about, and by joining others to them.
class Movements {
 public:
  Movements(const Graph& graph, ValueId origin) : graph_(graph) {
    moved_[origin] = placeholder(origin);
    const auto is_moved = [&](ValueId value) { return moved_.contains(value); };
    for (const Node& node : graph.nodes) {
      if (std::ranges::none_of(node.inputs, is_moved) || !only_moves_data(node)) continue;
      const Tensor result = call(*node.definition, map_to_vector(node.inputs, [&](ValueId input) {
        return is_moved(input) ? moved_.at(input) : placeholder(input);
      }))[0];
      const Tensor flat =
          compute("moved", result.shape(), [&](const Indices& i) { return element_of(result, i); });
      if (flat->definition->values[0]->tree_size <= largest_formula) moved_[node.outputs[0]] = flat;
    }
  }

  /// Its definition reads only placeholders.
  std::optional<Tensor> find(ValueId value) const {
    const auto found = moved_.find(value);
    return found == moved_.end() ? std::nullopt : std::optional(found->second);
  }

  Tensor placeholder(ValueId value) { return placeholders_.of(value); }
  ValueId value_of(const Tensor& placeholder) const { return placeholders_.value_of(placeholder).value(); }

 private:
  const Graph& graph_;
  std::unordered_map<ValueId, Tensor> moved_;
  Placeholders placeholders_{graph_};
};

/// Elements to write: `value`, for each point of `axes`, at `position`.
struct Patch {
  std::vector<tir::Axis> axes;
  Indices position;
  Expr value;
};

/// Moves one state into storage of its greatest shape.
class StateStorer {
 public:
  StateStorer(Graph& graph, ValueId& input, ValueId& output)
      : graph_(graph),
        input_(input),
        output_(output),
        past_(input),
        present_(output),
        movements_(graph, input) {}

  void store() {
    const Value past = graph_.values[past_];
    tir::Shape capacity;
    for (size_t axis = 0; axis < past.shape.size(); ++axis)
      capacity.push_back(
          std::max(upper_bound(past.shape[axis]), upper_bound(graph_.values[present_].shape[axis])));
    input_ = graph_.add_value({past.name, past.dtype, capacity});

    const std::optional<Patch> appended = appended_rows();
    const Patch patch = appended ? *appended : whole_output();
    const size_t update_at = appended ? earliest_place_for(patch) : graph_.nodes.size();
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    const std::vector<tir::Axis> axes = make_axes("i", past.shape);
    add_view(input_, axes, vars_of(axes));
    graph_.nodes.back().outputs = {past_};
    for (size_t i = 0; i < update_at; ++i) graph_.nodes.push_back(std::move(nodes[i]));
    const ValueId updated = add_update(patch);
    if (appended) graph_.nodes.back().attributes[appends] = 1;
    const auto read_after_update = [&](ValueId& value) {
      value = appended ? seen_in(updated, value) : value;
    };
    for (size_t i = update_at; i < nodes.size(); ++i) {
      std::ranges::for_each(nodes[i].inputs, read_after_update);
      graph_.nodes.push_back(std::move(nodes[i]));
    }
    for (Output& other : graph_.outputs) read_after_update(other.value);
    output_ = updated;
  }

 private:
  /// What the output has beyond the input, if it starts with all of that and is longer along one axis.
  std::optional<Patch> appended_rows() {
    const Tensor past = movements_.placeholder(past_);
    const std::optional<Tensor> present = movements_.find(present_);
    if (!present) return std::nullopt;
    std::vector<size_t> grown;
    for (size_t axis = 0; axis < past.shape().size(); ++axis) {
      if (!topi::is_same_extent(past.shape()[axis], present->shape()[axis])) grown.push_back(axis);
    }
    const std::vector<tir::Axis> old_axes = make_axes("i", past.shape());
    if (grown.size() != 1 || !position_in_output(past, old_axes)) return std::nullopt;

    const size_t axis = grown[0];
    const Expr added = simplify(present->shape()[axis] - past.shape()[axis]);
    if (!Analyzer().can_prove(added >= 0)) return std::nullopt;
    Patch patch{.axes = make_axes("i", topi::replaced(past.shape(), axis, added))};
    patch.position = topi::replaced(vars_of(patch.axes), axis, past.shape()[axis] + patch.axes[axis].var);
    patch.value = Analyzer(patch.axes).simplify(element_of(*present, patch.position));
    return patch;
  }

  Patch whole_output() {
    const Tensor present = movements_.placeholder(present_);
    const std::vector<tir::Axis> axes = make_axes("i", present.shape());
    return {axes, vars_of(axes), present(vars_of(axes))};
  }

  /// Where the output holds each element of `moved`, if it does. Old elements stay where they were, so the
  /// guess is the index at which `moved` reads those.
  std::optional<Indices> position_in_output(const Tensor& moved, const std::vector<tir::Axis>& axes) {
    const Analyzer known(axes);
    const Tensor present = *movements_.find(present_);
    const Expr element = element_of(moved, vars_of(axes));
    const std::vector<Expr> loads = loads_in(element);
    const auto old = std::ranges::find(loads, movements_.placeholder(past_),
                                       [](const Expr& load) { return load->buffer; });
    if (old == loads.end()) return std::nullopt;
    const Indices position = known.simplify((*old)->operands);
    for (size_t axis = 0; axis < position.size(); ++axis) {
      if (!known.can_prove(0 <= position[axis] && position[axis] < present.shape()[axis]))
        return std::nullopt;
    }
    return are_equal(element_of(present, position), element, known) ? std::optional(position) : std::nullopt;
  }

  /// Early, so that as many readers as can be find the new rows in the storage.
  size_t earliest_place_for(const Patch& patch) const {
    const std::vector<ValueId> needed = map_to_vector(
        loads_in(patch.value), [&](const Expr& load) { return movements_.value_of(load->buffer); });
    size_t place = 0;
    for (size_t i = 0; !contains(graph_.nodes[i].outputs, present_); ++i) {
      const Node& node = graph_.nodes[i];
      if (node.as<Require>() || node.as<Measure>() ||
          std::ranges::find_first_of(node.outputs, needed) != node.outputs.end())
        place = i + 1;
    }
    return place;
  }

  /// A view of the storage that stands in for `value`, or else `value` itself.
  ValueId seen_in(ValueId storage, ValueId value) {
    const std::optional<Tensor> moved = movements_.find(value);
    if (!moved) return value;
    const auto [entry, is_new] = views_.try_emplace(value, value);
    if (is_new) {
      const std::vector<tir::Axis> axes = make_axes("i", moved->shape());
      if (const auto position = position_in_output(*moved, axes)) {
        entry->second = add_view(storage, axes, *position);
        graph_.values[entry->second].name = graph_.values[value].name;
      }
    }
    return entry->second;
  }

  ValueId add_view(ValueId storage, const std::vector<tir::Axis>& axes, const Indices& position) {
    return add_node(graph_, {.op = "view", .inputs = {storage}, .origins = origins()},
                    [&](const Tensors& in) {
                      return Tensors{compute("view", extents_of(axes), [&](const Indices& i) {
                        return in[0](substitute(position, pair_up(vars_of(axes), i)));
                      })};
                    })[0];
  }

  ValueId add_update(const Patch& patch) {
    Node node{.op = "store_state", .origins = origins(), .action = Update()};
    Tensors inputs;
    tir::BufferMap parameters;
    const auto add_parameter = [&](ValueId id) {
      node.inputs.push_back(id);
      const Value& value = graph_.values[id];
      return inputs.emplace_back("in" + std::to_string(inputs.size()), value.dtype, value.shape);
    };
    for (const Expr& load : loads_in(patch.value)) {
      if (!parameters.contains(load->buffer))
        parameters[load->buffer] = add_parameter(movements_.value_of(load->buffer));
    }
    const tir::Buffer before = add_parameter(input_);
    const tir::Buffer after("state", before.dtype(), before.shape());
    node.definition = define_update(node.op, inputs, patch.axes,
                                    {after(patch.position), replace_buffers(patch.value, parameters)});
    const ValueId updated = add_node(graph_, std::move(node))[0];
    graph_.values[updated].name = graph_.values[present_].name;
    return updated;
  }

  std::vector<Origin> origins() const { return {{"state", graph_.values[past_].name}}; }

  Graph& graph_;
  ValueId& input_;  ///< The graph's own entries, which come to name the storage.
  ValueId& output_;
  ValueId past_;  ///< What they named at first.
  ValueId present_;
  Movements movements_;
  std::unordered_map<ValueId, ValueId> views_;
};

}  // namespace

bool only_appends(const Node& node) { return node.as<Update>() && node.attributes.contains(appends); }

bool only_moves_data(const Node& node) {
  return node.outputs.size() == 1 && is_computed(node) &&
         std::ranges::all_of(blocks_in(node.definition->body), [](const tir::Block* block) {
           return !block->combiner && topi::is_movement(block->assignments[0].value);
         });
}

void store_state_in_place(Graph& graph) {
  for (State& state : graph.states) {
    ValueId& input =
        *std::ranges::find(graph.inputs, state.input, [&](ValueId id) { return graph.values[id].name; });
    ValueId& output = std::ranges::find(graph.outputs, state.output, &Output::name)->value;
    state.shape = graph.values[input].shape;
    state.next_shape = graph.values[output].shape;
    if (state.shape != state.next_shape || !constant_sizes(state.shape))
      StateStorer(graph, input, output).store();
  }
  if (!graph.states.empty()) remove_dead_code(graph);
}

}  // namespace heddle::relay
