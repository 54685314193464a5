#pragma once

#include "relay/sharding/mesh.h"

namespace heddle::relay::sharding {

struct DimSharding {
  Axes axes;
  bool is_open = true;   ///< Whether propagation may append axes.
  int64_t priority = 0;  ///< A smaller one propagates earlier.

  bool operator==(const DimSharding&) const = default;
};

/// What an annotation says of a value. Without one, every dimension is open and empty.
struct Sharding {
  std::vector<DimSharding> dims;
  Axes replicated;  ///< They may never cut the value.
  Axes unreduced;   ///< Devices along them may hold partial results.

  bool operator==(const Sharding&) const = default;
};

/// Reads Shardy's notation: `[{"a", ?}p1, {"b":(1)2}], replicated={"c"}`. Axes of size 1 are dropped.
Sharding parse_sharding(std::string_view text, const Mesh& mesh);

/// `[{"a"}, {}]`, with the unreduced axes if there are any.
std::string to_text(const Mesh& mesh, const std::vector<Axes>& dims, const Axes& unreduced = {});

}  // namespace heddle::relay::sharding
