#pragma once

#include "relay/sharding/step.h"

namespace heddle::relay::sharding {

/// Numbers whatever has a sharding: the values of the graph by their ValueId, then tensors inside nodes.
using Slot = int;

struct Operation {
  StageKind kind = StageKind::other;
  Rule rule;
  std::vector<Slot> tensors;  ///< Operands, then results.
};

/// What propagation works on.
struct Network {
  std::vector<Sharding> shardings;  ///< By slot.
  std::vector<int> uses;            ///< By slot.
  std::vector<Operation> operations;
  std::vector<std::vector<Slot>> groups;  ///< No two share a member, and the members start with equal axes.
};

/// Extends the shardings until no operation has more to give: by the user's priorities, and within each of
/// those in rounds that let more and more operations take part.
void propagate(Network& network);

}  // namespace heddle::relay::sharding
