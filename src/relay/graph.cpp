#include "relay/graph.h"

#include <algorithm>

#include "tir/compute.h"

namespace heddle::relay {

bool is_computed(const Node& node) {
  return node.as<Kernel>() != nullptr && is_compute_definition(*node.definition);
}

bool checks_indices(const Node& node) { return std::ranges::any_of(node.origins, &Origin::checks_indices); }

}  // namespace heddle::relay
