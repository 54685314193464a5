#pragma once

#include "relay/sharding/notation.h"
#include "relay/sharding/rules.h"

namespace heddle::relay::sharding {

/// What a round of propagation lets through an operation.
struct Flow {
  bool is_elementwise = false;
  bool only_pass_through = false;
  bool only_backward = false;
};

/// One step of propagation through one operation. Takes the shardings of its operands and then of its
/// results, and gives the axes that the dimensions of each have afterwards. Axes are only ever appended.
std::vector<std::vector<Axes>> propagate_step(const Rule& rule, const std::vector<const Sharding*>& tensors,
                                              Flow flow);

}  // namespace heddle::relay::sharding
