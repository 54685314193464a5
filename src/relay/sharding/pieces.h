#pragma once

#include "relay/sharding/reshard.h"
#include "relay/sharding/stages.h"

namespace heddle::relay::sharding {

/// What each device takes of one dimension or iterator: `extent` indices from `start + step * shard`, where
/// `axes` number the shards. It may overlap its neighbours and stick out of the tensor.
struct Piece {
  Axes axes;
  tir::Expr start = 0;
  tir::Expr step = 0;
  tir::Expr extent;

  bool operator==(const Piece&) const = default;
};
using Pieces = std::vector<Piece>;

/// The shards that `axes` cut. With no axes, all of the dimension.
Piece shard_piece(const tir::Expr& size, const Axes& axes);
Pieces shard_pieces(const tir::Shape& shape, const std::vector<Axes>& dims);
/// Whether some device's piece may have indices below 0, or from `size` on.
bool sticks_out(const Piece& piece, const tir::Expr& size);

/// What a load reads while its iterators stay in their pieces. It takes all of a dimension whose index is not
/// affine, which is right for any formula.
Pieces pieces_read(const Operand& operand, const Pieces& iterators);

/// The elements from `begin` up to `end` of the shard that is `distance` further along.
struct Halo {
  int64_t distance = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

/// What pieces need of each other's shards, by distance. All of the device's own shard is among them.
std::vector<Halo> find_halos(const Piece& piece, int64_t size);

/// How devices come by their pieces of a tensor: a reshard, and then for each piece that is not just a shard,
/// a slice if `through` has all of the dimension, or else an exchange of halos.
struct Route {
  Placement through;
  Reshard reshard;
  double cost = 0;
};
Route find_route(const tir::Shape& shape, const Placement& from, const Pieces& pieces, const Axes& partial);

}  // namespace heddle::relay::sharding
