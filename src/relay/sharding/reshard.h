#pragma once

#include "relay/sharding/mesh.h"
#include "support/collective.h"

namespace heddle::relay::sharding {

/// How a tensor lies on the mesh. Each shard has `ceil(size / ways)` elements along a dimension, so the last
/// ones may end in padding, which holds anything.
struct Placement {
  std::vector<Axes> dims;
  Axes partial;  ///< The tensor is what the devices along these hold, merged.
  Reduction reduction = Reduction::sum;

  bool is_whole() const;
  bool operator==(const Placement&) const = default;
};

Placement whole(size_t rank);
tir::Expr shard_extent(const tir::Expr& extent, int64_t ways);
tir::Shape shard_shape(const tir::Shape& shape, const std::vector<Axes>& dims);

/// One step of a reshard.
struct Move {
  std::optional<CollectiveKind> kind;  ///< None for a slice of what the device already holds.
  Placement from;  ///< Here sub-axes stay apart, so that a dimension gains or loses whole ones at its end.
  Placement to;
  tir::Shape shape;  ///< Of a shard afterwards.
};

struct Reshard {
  std::vector<Move> moves;
  double cost = 0;  ///< In elements: for each collective, the larger of its operand and its result.
};

/// The cheapest of a few ways. `to` may keep some of the partial axes of `from`, but adds none.
Reshard plan_reshard(const tir::Shape& shape, const Placement& from, const Placement& to);

/// The number of elements. A symbolic extent counts with a typical size.
double volume_of(const tir::Shape& shape);

}  // namespace heddle::relay::sharding
