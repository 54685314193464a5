#include "relay/sharding/node_partitioner.h"

#include "relay/sharding/linearity.h"
#include "relay/sharding/localizer.h"
#include "support/containers.h"

namespace heddle::relay::sharding {

using tir::Buffer;
using tir::Tensor;

namespace {

class NodePartitioner {
 public:
  NodePartitioner(Graph& graph, const Node& node, const NodeSlots& slots, const Propagation& propagation,
                  Holdings& holdings)
      : graph_(graph),
        node_(node),
        slots_(slots),
        propagation_(propagation),
        holdings_(holdings),
        purpose_(purpose_of(node)),
        localizer_(slots.stages, holdings.emitter(),
                   [this](const Buffer& buffer, const Pieces& pieces) { return fetch(buffer, pieces); }) {}

  void run() {
    for (size_t i = 0; i < slots_.slots.size(); ++i) add_stage(slots_.stages.list[i], slots_.slots[i]);
    std::vector<Buffer> outputs = node_.definition->outputs;
    std::erase_if(outputs, [&](const Buffer& output) { return !pending_.contains(output); });
    if (!outputs.empty()) emit(outputs);
    for (const ValueId output : node_.outputs) holdings_.settle(output, node_);
  }

 private:
  /// A result that is in no node yet.
  struct Pending {
    Tensor tensor;
    Placement placement;
  };

  struct Read {
    size_t position;  ///< Among the node's inputs, after all of which come the results of its stages.
    ValueId value;
    Tensor placeholder;
  };

  void add_stage(const Stage& stage, const StageSlots& slots) {
    Surroundings surroundings{.results =
                                  map_to_vector(slots.results, [&](Slot slot) { return home_of(slot); })};
    for (size_t i = 0; i < slots.operands.size(); ++i) {
      slot_of_[stage.operands[i].buffer] = slots.operands[i];
      surroundings.operands.push_back(placements_of(stage.operands[i].buffer));
    }
    carry_partial_sums(stage, surroundings);
    const Assignment& assignment = holdings_.assigner().assign(stage, slots.rule, surroundings);
    const Tensors results = localizer_.localize(stage, assignment);
    for (size_t i = 0; i < results.size(); ++i) {
      const Buffer& buffer = stage.block->assignments[i].target->buffer;
      slot_of_[buffer] = slots.results[i];
      pending_[buffer] = {results[i], assignment.result};
    }
  }

  /// The stages inside a node may stay unreduced wherever its result may.
  Placement home_of(Slot slot) const {
    Placement home = holdings_.home_of(slot);
    if (!contains(node_.outputs, slot)) {
      home.partial = holdings_.home_of(node_.outputs[0]).partial;
      for (const Axes& dim : home.dims)
        std::erase_if(home.partial, [&](auto& axis) { return clashes(axis, dim); });
    }
    return home;
  }

  /// The value behind a buffer, if it is a constant that any device may take any piece of.
  std::optional<ValueId> plain_constant(const Buffer& buffer) const {
    const auto position = index_of(node_.definition->inputs, buffer);
    if (!position || !holdings_.is_plain_constant(node_.inputs[*position])) return std::nullopt;
    return node_.inputs[*position];
  }

  std::vector<Placement> placements_of(const Buffer& buffer) {
    if (pending_.contains(buffer)) return {pending_[buffer].placement};
    if (plain_constant(buffer)) return {{propagation_.dims_of(slot_of_[buffer])}};
    return holdings_.placements_of(slot_of_[buffer]);
  }

  /// A linear stage runs on partial sums, along the axes where its result may be unreduced too.
  void carry_partial_sums(const Stage& stage, Surroundings& surroundings) {
    Axes axes = surroundings.results[0].partial;
    std::vector<Buffer> partial;
    for (size_t i = 0; i < stage.operands.size(); ++i) {
      const Placement& placement = surroundings.operands[i][0];
      if (placement.reduction != Reduction::sum || !clashes(placement.partial, axes)) continue;
      std::erase_if(axes, [&](const MeshAxis& axis) { return !contains(placement.partial, axis); });
      partial.push_back(stage.operands[i].buffer);
    }
    // What attached blocks have fetched is partial for one stage and not for the next.
    if (!carried_.empty() || !partial.empty()) localizer_.forget();
    carried_.clear();
    if (!partial.empty() && is_linear(slots_.stages, stage, partial)) {
      for (const Buffer& buffer : partial) carried_[buffer] = axes;
    }
    for (const Operand& operand : stage.operands) surroundings.carried.push_back(carried_by(operand.buffer));
  }

  Axes carried_by(const Buffer& buffer) const {
    return carried_.contains(buffer) ? carried_.at(buffer) : Axes();
  }

  Tensor fetch(const Buffer& buffer, const Pieces& pieces) {
    if (pending_.contains(buffer)) {
      const auto& [tensor, placement] = pending_[buffer];
      if (placement.partial == carried_by(buffer) && pieces == shard_pieces(buffer.shape(), placement.dims))
        return tensor;
      emit({buffer});
    }
    const Slot slot = plain_constant(buffer).value_or(slot_of_.at(buffer));
    const ValueId value = holdings_.fetch(slot, pieces, carried_by(buffer), purpose_);
    const size_t position = index_of(node_.definition->inputs, buffer).value_or(SIZE_MAX);
    for (const Read& read : reads_) {
      if (read.position == position && read.value == value) return read.placeholder;
    }
    return reads_.emplace_back(Read{position, value, placeholder_for(graph_.values[value])}).placeholder;
  }

  /// Makes a node of pending results.
  void emit(const std::vector<Buffer>& buffers) {
    std::ranges::stable_sort(reads_, {}, &Read::position);
    Node local{.op = node_.op, .inputs = map_to_vector(reads_, &Read::value), .origins = node_.origins};
    define_node(local, map_to_vector(reads_, &Read::placeholder),
                map_to_vector(buffers, [&](const Buffer& buffer) { return pending_[buffer].tensor; }));
    // Attributes may describe inputs by position.
    if (!is_split_ && buffers == node_.definition->outputs && local.inputs.size() == node_.inputs.size())
      local.attributes = node_.attributes;
    is_split_ = true;
    const std::vector<ValueId> values = add_node(graph_, std::move(local));
    for (size_t i = 0; i < buffers.size(); ++i) {
      const auto position = index_of(node_.definition->outputs, buffers[i]);
      graph_.values[values[i]].name =
          graph_.values[node_.outputs[position.value_or(0)]].name + (position ? "" : "/" + buffers[i].name());
      holdings_.add(slot_of_[buffers[i]], buffers[i].shape(), pending_[buffers[i]].placement, values[i]);
      pending_.erase(buffers[i]);
    }
  }

  Graph& graph_;
  const Node& node_;
  const NodeSlots& slots_;
  const Propagation& propagation_;
  Holdings& holdings_;
  Purpose purpose_;
  Localizer localizer_;

  std::unordered_map<Buffer, Slot> slot_of_;
  std::unordered_map<Buffer, Pending> pending_;
  std::unordered_map<Buffer, Axes> carried_;  ///< For the operands of the current stage that stay partial.
  std::vector<Read> reads_;
  bool is_split_ = false;
};

}  // namespace

void partition_node(Graph& graph, const Node& node, const NodeSlots& slots, const Propagation& propagation,
                    Holdings& holdings) {
  NodePartitioner(graph, node, slots, propagation, holdings).run();
}

}  // namespace heddle::relay::sharding
