#include "relay/sharding/propagation.h"

#include <numeric>
#include <utility>

#include "relay/sharding/annotations.h"
#include "relay/sharding/procedures.h"
#include "support/containers.h"

namespace heddle::relay::sharding {
namespace {

/// Its index math is that of an elementwise operator, but its parameters belong with the feature axis: they
/// take that axis's sharding whatever the result can hold.
constexpr std::string_view batch_norm_op = "batch_normalization";
constexpr std::string_view constraint_op = "identity";

/// A constraint that is closed everywhere also holds for its input, unless something else speaks for that.
void copy_constraints_back(const Graph& graph, std::map<ValueId, Sharding>& shardings) {
  std::map<ValueId, std::vector<Sharding>> constraints;
  for (const Node& node : graph.nodes) {
    if (node.op == constraint_op && node.inputs.size() == 1 && shardings.contains(node.outputs[0]))
      push_unique(constraints[node.inputs[0]], shardings[node.outputs[0]]);
  }
  for (const auto& [input, all] : constraints) {
    if (all.size() == 1 && std::ranges::none_of(all[0].dims, &DimSharding::is_open))
      shardings.emplace(input, all[0]);
  }
}

bool is_undecided(const Sharding& sharding) {
  return std::ranges::all_of(sharding.dims,
                             [](const DimSharding& dim) { return dim.is_open && dim.axes.empty(); });
}

std::vector<std::vector<ValueId>> fuse_groups(const std::vector<std::vector<ValueId>>& groups,
                                              size_t values) {
  std::vector<ValueId> parent(values);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root_of = [&](ValueId value) {
    while (parent[value] != value) value = parent[value] = parent[parent[value]];
    return value;
  };
  for (const auto& group : groups) {
    for (const ValueId member : group) parent[root_of(member)] = root_of(group[0]);
  }
  std::map<ValueId, std::vector<ValueId>> by_root;
  for (const auto& group : groups) {
    for (const ValueId member : group) push_unique(by_root[root_of(member)], member);
  }
  return map_to_vector(by_root, [](const auto& entry) { return entry.second; });
}

class NetworkBuilder {
 public:
  NetworkBuilder(const Graph& graph, Annotations annotations, Propagation& result)
      : graph_(graph), annotated_(std::move(annotations.shardings)), sources_(result.sources) {
    copy_constraints_back(graph, annotated_);
    for (const Value& value : graph.values) add_slot(value.shape.size());
    for (const auto& [value, sharding] : annotated_) network_.shardings[value] = sharding;
    find_sources(annotations.groups);
    for (const Node& node : graph.nodes) result.nodes.push_back(add_node(node));
    for (const Output& output : graph.outputs) ++network_.uses[output.value];
    for (const auto& group : fuse_groups(annotations.groups, graph.values.size())) add_group(group);
  }

  Network take() { return std::move(network_); }

 private:
  Slot add_slot(size_t rank) {
    network_.shardings.push_back({std::vector<DimSharding>(rank)});
    network_.uses.push_back(0);
    return static_cast<Slot>(network_.uses.size()) - 1;
  }

  void find_sources(const std::vector<std::vector<ValueId>>& groups) {
    sources_.assign(graph_.values.size(), Source::constant);
    for (const auto& [value, sharding] : annotated_) sources_[value] = Source::annotated_constant;
    for (const auto& group : groups) {
      for (const ValueId member : group) sources_[member] = Source::annotated_constant;
    }
    for (const ValueId input : graph_.inputs) sources_[input] = Source::data;
    for (const Node& node : graph_.nodes) {
      Source source = node.as<Kernel>() ? Source::constant : Source::data;
      for (const ValueId input : node.inputs) source = std::min(source, sources_[input]);
      for (const ValueId output : node.outputs) sources_[output] = std::min(source, sources_[output]);
    }
  }

  Slot slot_for_use(ValueId input) {
    const bool is_cloned = sources_[input] == Source::constant && network_.uses[input] > 0;
    return is_cloned ? add_slot(graph_.values[input].shape.size()) : input;
  }

  NodeSlots add_node(const Node& node) {
    if (is_computed(node)) return add_stages(node);
    const size_t row_axes = node.as<Kernel>() ? count_row_axes(*node.definition) : 0;
    if (row_axes == 0) {
      for (const ValueId input : node.inputs) ++network_.uses[input];
      return {};
    }
    const tir::Func& func = *node.definition;
    const auto operands = map_to_vector(node.inputs, [&](ValueId input) { return slot_for_use(input); });
    for (size_t i = 0; i < node.outputs.size(); ++i)
      add_operation(StageKind::other,
                    {row_rule(func.inputs, func.outputs[i], row_axes), operands, {node.outputs[i]}});
    return {.row_axes = row_axes};
  }

  NodeSlots add_stages(const Node& node) {
    const tir::Func& func = *node.definition;
    std::unordered_map<tir::Buffer, Slot> slots;
    for (size_t i = 0; i < node.inputs.size(); ++i) slots[func.inputs[i]] = slot_for_use(node.inputs[i]);
    for (size_t i = 0; i < node.outputs.size(); ++i) slots[func.outputs[i]] = node.outputs[i];

    NodeSlots result{find_stages(func)};
    for (const Stage& stage : result.stages.list) {
      StageSlots& placed = result.slots.emplace_back(StageSlots{derive_rule(stage)});
      for (const Operand& operand : stage.operands) placed.operands.push_back(slots.at(operand.buffer));
      for (const tir::Buffer& buffer : written_buffers(*stage.block)) {
        if (!slots.contains(buffer)) slots[buffer] = add_slot(stage.rank);
        placed.results.push_back(slots[buffer]);
      }
      if (stage.kind == StageKind::elementwise && node.op != batch_norm_op) {
        add_elementwise(stage, placed);
      } else {
        add_operation(node.op == batch_norm_op ? StageKind::other : stage.kind, placed);
      }
    }
    return result;
  }

  /// Broadcasts become operations of their own, as they propagate later. Scalars have nothing to say.
  void add_elementwise(const Stage& stage, const StageSlots& placed) {
    std::vector<Slot> operands;
    for (size_t i = 0; i < placed.operands.size(); ++i) {
      const TensorFactors& factors = placed.rule.operands[i];
      if (factors.empty()) continue;
      if (factors == placed.rule.result) {
        operands.push_back(placed.operands[i]);
        continue;
      }
      operands.push_back(add_slot(stage.rank));
      add_operation(
          StageKind::broadcast,
          {{placed.rule.factors, {factors}, placed.rule.result}, {placed.operands[i]}, {operands.back()}});
    }
    add_operation(StageKind::elementwise,
                  {elementwise_rule(extents_of(stage.iterators), operands.size()), operands, placed.results});
  }

  void add_operation(StageKind kind, const StageSlots& placed) {
    for (const Slot operand : placed.operands) ++network_.uses[operand];
    network_.operations.push_back({kind, placed.rule, concatenate(placed.operands, placed.results)});
  }

  /// Members that are annotated differently keep their annotations, and an open copy of each joins the group.
  void add_group(std::vector<Slot> members) {
    std::vector<Sharding> annotations;
    for (const Slot member : members) {
      if (annotated_.contains(member) && !is_undecided(annotated_[member]))
        push_unique(annotations, annotated_[member]);
    }
    for (Slot& member : members) {
      if (annotations.size() == 1) network_.shardings[member] = annotations[0];
      if (annotations.size() > 1) member = interpose_copy(member);
    }
    for (const Slot member : members) ++network_.uses[member];
    network_.groups.push_back(std::move(members));
  }

  /// Makes the value's users read an open copy of it.
  Slot interpose_copy(ValueId value) {
    const tir::Shape& shape = graph_.values[value].shape;
    const Slot copy = add_slot(shape.size());
    std::vector<Operation>& operations = network_.operations;
    auto after_producer = operations.begin();
    for (auto operation = operations.begin(); operation != operations.end(); ++operation) {
      std::ranges::replace(std::span(operation->tensors).first(operation->rule.operands.size()), value, copy);
      if (contains(operation->tensors, value)) after_producer = operation + 1;
    }
    operations.insert(after_producer, {StageKind::elementwise, elementwise_rule(shape, 1), {value, copy}});
    network_.uses[copy] = std::exchange(network_.uses[value], 1);
    return copy;
  }

  const Graph& graph_;
  std::map<ValueId, Sharding> annotated_;
  std::vector<Source>& sources_;
  Network network_;
};

}  // namespace

std::vector<Axes> Propagation::dims_of(Slot slot) const {
  return map_to_vector(shardings[slot].dims, &DimSharding::axes);
}

Propagation propagate(const Graph& graph, const ShardingOptions& options) {
  Propagation result{Mesh(options)};
  Network network = NetworkBuilder(graph, find_annotations(graph, result.mesh, options), result).take();
  propagate(network);
  result.shardings = std::move(network.shardings);
  return result;
}

}  // namespace heddle::relay::sharding
