#pragma once

#include "relay/builder.h"
#include "relay/sharding/pieces.h"

namespace heddle::relay::sharding {

/// A node that takes each device's piece of its input. `split_weights` reads its attributes: `starts` has one
/// number for each dimension, and `steps` has four for each axis that moves one (the dimension, the axis's
/// stride in ranks, its size, and how far the piece moves with each step along it).
inline constexpr std::string_view local_slice_op = "local_slice";

/// Who data is moved for, in the model's names.
struct Purpose {
  std::vector<Origin> origins;
  std::string cause;
  bool assembles_output = false;
};

/// Appends the nodes that move data between placements.
class Emitter {
 public:
  Emitter(Graph& graph, const Mesh& mesh) : graph_(graph), mesh_(mesh) {}

  /// The first index of this device's piece.
  tir::Expr origin_of(const Piece& piece) const;

  /// Indices that stick out of the value repeat its edge.
  ValueId slice(ValueId value, const Pieces& pieces, const Purpose& purpose);
  ValueId reshard(ValueId value, const Reshard& plan, const Purpose& purpose);
  /// From a value that is cut into the piece's shards along a dimension of that size.
  ValueId exchange_halos(ValueId value, size_t dim, int64_t size, const Piece& piece, const Purpose& purpose);

 private:
  ValueId move(ValueId value, const Move& move, const Purpose& purpose);
  ValueId line_up_parts(ValueId value, size_t dim, const tir::Expr& extent, int64_t parts,
                        const Purpose& purpose);
  ValueId join_parts(ValueId parts, const std::vector<Axes>& gathered, const tir::Shape& shape,
                     const Purpose& purpose);

  using Element = std::function<tir::Expr(const Tensors&, const tir::Indices&)>;
  ValueId add_view(const std::string& op, const std::vector<ValueId>& inputs, const tir::Shape& shape,
                   const Purpose& purpose, const Element& element);
  ValueId add_collective(Collective collective, ValueId value, const tir::Shape& shape,
                         const Purpose& purpose);

  Graph& graph_;
  const Mesh& mesh_;
};

}  // namespace heddle::relay::sharding
