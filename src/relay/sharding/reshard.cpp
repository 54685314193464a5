#include "relay/sharding/reshard.h"

#include <utility>

#include "support/containers.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "topi/rules/patterns.h"

namespace heddle::relay::sharding {
namespace {

Axes axes_in(const Placement& placement) {
  Axes axes = placement.partial;
  for (const Axes& dim : placement.dims) axes.insert(axes.end(), dim.begin(), dim.end());
  return axes;
}

/// Cuts axes wherever a sub-axis among `others` begins or ends, so that the two sides have equal parts.
Placement refined(Placement placement, const Axes& others) {
  const auto refine = [&](Axes& axes) {
    for (const MeshAxis& other : others) {
      for (const int64_t bound : {other.before, other.end()}) {
        const auto cut = std::ranges::find_if(axes, [&](const MeshAxis& axis) {
          return axis.index == other.index && axis.before < bound && bound < axis.end() &&
                 bound % axis.before == 0 && axis.end() % bound == 0;
        });
        if (cut == axes.end()) continue;
        const MeshAxis major = cut->head(bound / cut->before);
        *cut = cut->tail(major.size);
        axes.insert(cut, major);
      }
    }
  };
  std::ranges::for_each(placement.dims, refine);
  refine(placement.partial);
  return placement;
}

enum class Strategy : uint8_t { exchange, permute_first, gather_only };

/// Shrinks the shards first and grows them last, so that the least data moves in between.
class Planner {
 public:
  Planner(const tir::Shape& shape, const Placement& from, const Placement& to)
      : shape_(shape),
        now_(refined(from, axes_in(to))),
        goal_(refined(to, axes_in(from))),
        padded_for_(map_to_vector(from.dims, ways_of)),
        volume_(volume_of(shard_shape(shape, from.dims))) {}

  Reshard plan(Strategy strategy) && {
    while (slice() || reduce_scatter() || all_reduce()) continue;
    if (strategy == Strategy::permute_first) permute();
    const bool exchanges = strategy != Strategy::gather_only;
    while (slice() || (exchanges && (all_to_all() || gather_unwanted())) || gather_surplus()) continue;
    return std::move(plan_);
  }

 private:
  size_t rank() const { return shape_.size(); }

  /// How many leading axes may stay. None may if the goal's shards have other bounds, because of padding.
  size_t settled(size_t dim) const {
    const int64_t ways = ways_of(goal_.dims[dim]);
    const auto size = shape_[dim].as_int();
    if (padded_for_[dim] != ways && (!size || round_up(*size, padded_for_[dim]) != round_up(*size, ways)))
      return 0;
    return std::ranges::mismatch(now_.dims[dim], goal_.dims[dim]).in1 - now_.dims[dim].begin();
  }

  /// The axes that a dimension still lacks, if it has none that must go first.
  std::span<const MeshAxis> lacking(size_t dim) const {
    if (settled(dim) < now_.dims[dim].size()) return {};
    return std::span(goal_.dims[dim]).subspan(now_.dims[dim].size());
  }

  template <class Test>
  Axes next_axes(size_t dim, Test is_available) const {
    const std::span<const MeshAxis> wanted = lacking(dim);
    return {wanted.begin(), std::ranges::find_if_not(wanted, is_available)};
  }

  bool slice() {
    const Axes used = axes_in(now_);
    Placement next = now_;
    for (size_t dim = 0; dim < rank(); ++dim)
      next.dims[dim] =
          concatenate(now_.dims[dim], next_axes(dim, [&](auto& axis) { return !clashes(axis, used); }));
    return take(std::nullopt, next);
  }

  bool reduce_scatter() {
    for (size_t dim = 0; dim < rank(); ++dim) {
      const Axes axes = next_axes(dim, [&](const MeshAxis& axis) { return contains(now_.partial, axis); });
      if (axes.empty()) continue;
      Placement next = now_;
      next.dims[dim] = concatenate(now_.dims[dim], axes);
      std::erase_if(next.partial, [&](const MeshAxis& axis) { return contains(axes, axis); });
      return take(CollectiveKind::reduce_scatter, next);
    }
    return false;
  }

  bool all_reduce() {
    Placement next = now_;
    std::erase_if(next.partial, [&](const MeshAxis& axis) { return !clashes(axis, goal_.partial); });
    return take(CollectiveKind::all_reduce, next);
  }

  /// Gives each dimension as many of its final axes as its number of shards allows, and others to make that
  /// up.
  void permute() {
    Placement next = whole(rank());
    next.partial = now_.partial;
    next.reduction = now_.reduction;
    const auto add = [&](size_t dim, const MeshAxis& axis) {
      const int64_t room = ways_of(now_.dims[dim]) / ways_of(next.dims[dim]);
      if (room % axis.size != 0 || clashes(axis, axes_in(next))) return false;
      next.dims[dim].push_back(axis);
      return true;
    };
    for (size_t dim = 0; dim < rank(); ++dim) {
      for (const MeshAxis& axis : goal_.dims[dim]) {
        if (!add(dim, axis)) break;
      }
    }
    for (size_t dim = 0; dim < rank(); ++dim) {
      for (const MeshAxis& axis : concatenate(axes_in(goal_), axes_in(now_))) add(dim, axis);
      if (ways_of(next.dims[dim]) != ways_of(now_.dims[dim])) return;
    }
    take(CollectiveKind::permute, next);
  }

  bool all_to_all() {
    for (size_t from = 0; from < rank(); ++from) {
      for (size_t kept = settled(from); kept < now_.dims[from].size(); ++kept) {
        const Axes moved(now_.dims[from].begin() + kept, now_.dims[from].end());
        for (size_t to = 0; to < rank(); ++to) {
          if (std::ranges::mismatch(moved, lacking(to)).in1 != moved.end()) continue;
          Placement next = now_;
          next.dims[from].resize(kept);
          next.dims[to] = concatenate(now_.dims[to], moved);
          return take(CollectiveKind::all_to_all, next);
        }
      }
    }
    return false;
  }

  bool gather_unwanted() {
    const Axes wanted = axes_in(goal_);
    Placement next = now_;
    for (Axes& dim : next.dims) {
      while (!dim.empty() && !contains(wanted, dim.back())) dim.pop_back();
    }
    return take(CollectiveKind::all_gather, next);
  }

  bool gather_surplus() {
    Placement next = now_;
    for (size_t dim = 0; dim < rank(); ++dim) next.dims[dim].resize(settled(dim));
    return take(CollectiveKind::all_gather, next);
  }

  /// Tells whether that is a change.
  bool take(std::optional<CollectiveKind> kind, const Placement& next) {
    if (next == now_) return false;
    tir::Shape shard = shape_;
    for (size_t dim = 0; dim < rank(); ++dim) {
      if (next.dims[dim].empty()) continue;
      if (ways_of(next.dims[dim]) > ways_of(now_.dims[dim])) padded_for_[dim] = ways_of(goal_.dims[dim]);
      shard[dim] = shard_extent(shape_[dim], padded_for_[dim]) * (padded_for_[dim] / ways_of(next.dims[dim]));
    }
    const double before = std::exchange(volume_, volume_of(shard));
    if (kind) plan_.cost += std::max(before, volume_);
    plan_.moves.push_back({kind, std::exchange(now_, next), next, std::move(shard)});
    return true;
  }

  const tir::Shape& shape_;
  Placement now_;
  Placement goal_;
  std::vector<int64_t> padded_for_;  ///< By dimension: the number of shards that its padding was made for.
  double volume_;
  Reshard plan_;
};

}  // namespace

bool Placement::is_whole() const { return partial.empty() && std::ranges::all_of(dims, &Axes::empty); }

Placement whole(size_t rank) { return {std::vector<Axes>(rank)}; }

tir::Expr shard_extent(const tir::Expr& extent, int64_t ways) {
  if (ways == 1) return extent;
  if (const auto size = extent.as_int()) return heddle::ceil_div(*size, ways);
  return simplify(ceil_div(extent, ways));
}

tir::Shape shard_shape(const tir::Shape& shape, const std::vector<Axes>& dims) {
  tir::Shape shard;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    shard.push_back(shard_extent(shape[dim], ways_of(dims[dim])));
  return shard;
}

Reshard plan_reshard(const tir::Shape& shape, const Placement& from, const Placement& to) {
  if (from.dims == to.dims && from.partial == to.partial) return {};
  Reshard best = Planner(shape, from, to).plan(Strategy::gather_only);
  if (best.moves.size() < 2) return best;
  for (const Strategy strategy : {Strategy::exchange, Strategy::permute_first}) {
    Reshard plan = Planner(shape, from, to).plan(strategy);
    if (plan.cost < best.cost) best = std::move(plan);
  }
  return best;
}

double volume_of(const tir::Shape& shape) {
  double volume = 1;
  for (const tir::Expr& extent : shape)
    volume *= static_cast<double>(extent.as_int() ? extent.int_value() : topi::typical_size(extent));
  return volume;
}

}  // namespace heddle::relay::sharding
