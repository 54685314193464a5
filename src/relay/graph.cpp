#include "relay/graph.h"

#include "tir/compute.h"

namespace heddle::relay {

bool is_computed(const Node& node) {
  return node.as<Kernel>() != nullptr && is_compute_definition(*node.definition);
}

}  // namespace heddle::relay
