#pragma once

#include <optional>
#include <span>

#include "heddle/sharding.h"
#include "tir/expr.h"

namespace heddle::relay::sharding {

/// An axis of the mesh or a sub-axis of it: the middle one when the axis is viewed as `[before, size, rest]`.
struct MeshAxis {
  int index = 0;
  int64_t before = 1;
  int64_t size = 1;

  int64_t end() const { return before * size; }
  /// The major `part` of it, and what that leaves.
  MeshAxis head(int64_t part) const { return {index, before, part}; }
  MeshAxis tail(int64_t part) const { return {index, before * part, size / part}; }
  auto operator<=>(const MeshAxis&) const = default;
};

/// Major first.
using Axes = std::vector<MeshAxis>;

/// Into how many shards the axes cut.
int64_t ways_of(std::span<const MeshAxis> axes);
/// Appends axes, and joins the sub-axes that become neighbours.
void append(Axes& axes, std::span<const MeshAxis> more);
/// Whether one sharding cannot hold `axis` along with `others`.
bool clashes(const MeshAxis& axis, std::span<const MeshAxis> others);
bool clashes(const Axes& axes, std::span<const MeshAxis> others);
/// The longest prefix that does not clash with `others`. Here and below, a prefix may end inside an axis.
Axes prefix_avoiding(const Axes& axes, const Axes& others);
Axes common_prefix(const Axes& a, const Axes& b);
bool is_prefix(const Axes& prefix, const Axes& axes);
bool is_strict_prefix(const Axes& prefix, const Axes& axes);
/// The longest prefix that cuts `size` evenly, and the rest.
std::pair<Axes, Axes> split_at_divisor(const Axes& axes, int64_t size);

/// Devices, numbered row-major over named axes.
class Mesh {
 public:
  explicit Mesh(const ShardingOptions& options);

  int ranks() const { return ranks_; }
  /// Throws if there is no such axis.
  MeshAxis axis(const std::string& name) const;
  /// `"a"` or `"a":(1)2`.
  std::string to_text(const MeshAxis& axis) const;
  /// `a=2,b=4`.
  std::string to_text() const;

  /// How far apart the ranks of neighbours along the axis are.
  int64_t stride(const MeshAxis& axis) const;
  /// Which of the shards that `axes` cut a rank holds.
  int64_t shard_of(int64_t rank, const Axes& axes) const;
  tir::Expr shard_of(const tir::Var& rank, const Axes& axes) const;
  /// The sets of ranks that differ only along `axes`, each in the order of their shards.
  std::vector<std::vector<int32_t>> groups(const Axes& axes) const;

 private:
  std::vector<std::pair<std::string, int64_t>> axes_;
  std::vector<int64_t> spans_;  ///< By axis: the product of its size and those after it.
  int ranks_ = 1;
};

}  // namespace heddle::relay::sharding
