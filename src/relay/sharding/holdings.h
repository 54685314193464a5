#pragma once

#include "relay/sharding/assignment.h"
#include "relay/sharding/emitter.h"
#include "relay/sharding/propagation.h"

namespace heddle::relay::sharding {

/// The placements in which each tensor exists so far. A reshard adds one, so it is never made twice.
class Holdings {
 public:
  Holdings(Graph& graph, const Propagation& propagation);

  Emitter& emitter() { return emitter_; }
  Assigner& assigner() { return assigner_; }
  /// Where propagation wants the tensor.
  Placement home_of(Slot slot) const;
  /// Whether it is a value of which any device may take any piece.
  bool is_plain_constant(Slot slot) const;
  const std::vector<Placement>& placements_of(Slot slot);

  void add(Slot slot, const tir::Shape& shape, const Placement& placement, ValueId value);
  /// Moves a result that has just been added to its home.
  void settle(Slot slot, const Node& producer);
  /// Adds a value that holds all of a tensor.
  void add_whole(Slot slot, ValueId value);
  bool has_whole(Slot slot);
  /// A value that holds the device's pieces of a tensor, partial along those axes.
  ValueId fetch(Slot slot, const Pieces& pieces, const Axes& partial, const Purpose& purpose);
  ValueId fetch_whole(ValueId value, const Purpose& purpose);
  /// The same for an output, which must pass through its home even if it was computed elsewhere.
  ValueId assemble(ValueId value, const Purpose& purpose);

 private:
  struct Held {
    tir::Shape shape;
    std::vector<Placement> placements;
    std::vector<ValueId> values;
  };

  Held& held(Slot slot);
  ValueId reshard(Held& tensor, size_t source, const Placement& to, const Reshard& plan, Purpose purpose);

  Graph& graph_;
  const Propagation& propagation_;
  Emitter emitter_;
  Assigner assigner_;
  std::vector<Held> held_;  ///< By slot.
};

/// "at MatMul "proj"".
Purpose purpose_of(const Node& node);

}  // namespace heddle::relay::sharding
