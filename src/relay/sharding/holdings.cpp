#include "relay/sharding/holdings.h"

#include "relay/printer.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::relay::sharding {

Holdings::Holdings(Graph& graph, const Propagation& propagation)
    : graph_(graph),
      propagation_(propagation),
      emitter_(graph, propagation.mesh),
      held_(propagation.shardings.size()) {}

Placement Holdings::home_of(Slot slot) const {
  return {propagation_.dims_of(slot), propagation_.shardings[slot].unreduced};
}

bool Holdings::is_plain_constant(Slot slot) const {
  return slot < std::ssize(propagation_.sources) && propagation_.sources[slot] == Source::constant;
}

const std::vector<Placement>& Holdings::placements_of(Slot slot) { return held(slot).placements; }

void Holdings::add(Slot slot, const tir::Shape& shape, const Placement& placement, ValueId value) {
  held_[slot] = {shape, {placement}, {value}};
}

/// An input or a constant reaches every device whole, but each keeps only its own shard.
Holdings::Held& Holdings::held(Slot slot) {
  if (held_[slot].values.empty()) {
    const tir::Shape shape = graph_.values[slot].shape;
    const Placement home{propagation_.dims_of(slot)};
    const Purpose purpose{{{"shard", graph_.values[slot].name}}};
    add(slot, shape, home, emitter_.slice(slot, shard_pieces(shape, home.dims), purpose));
  }
  return held_[slot];
}

void Holdings::settle(Slot slot, const Node& producer) {
  Held& tensor = held_[slot];
  const Placement computed = tensor.placements[0];
  const Placement home = destination(computed, home_of(slot));
  reshard(tensor, 0, home, plan_reshard(tensor.shape, computed, home), purpose_of(producer));
  if (computed.partial.size() == home.partial.size()) return;
  // Or a reader could reduce it a second time.
  tensor.placements.erase(tensor.placements.begin());
  tensor.values.erase(tensor.values.begin());
}

void Holdings::add_whole(Slot slot, ValueId value) {
  Held& tensor = held(slot);
  tensor.placements.push_back(whole(tensor.shape.size()));
  tensor.values.push_back(value);
}

bool Holdings::has_whole(Slot slot) { return std::ranges::any_of(placements_of(slot), &Placement::is_whole); }

ValueId Holdings::fetch(Slot slot, const Pieces& pieces, const Axes& partial, const Purpose& purpose) {
  if (is_plain_constant(slot)) return emitter_.slice(slot, pieces, purpose);
  Held& tensor = held(slot);
  const auto [source, route] = cheapest_route(tensor.shape, tensor.placements, pieces, partial);
  ValueId value = reshard(tensor, source, route.through, route.reshard, purpose);

  Pieces slices = shard_pieces(graph_.values[value].shape, whole(pieces.size()).dims);
  for (size_t dim = 0; dim < pieces.size(); ++dim) {
    if (route.through.dims[dim].empty()) slices[dim] = pieces[dim];
  }
  value = emitter_.slice(value, slices, purpose);
  for (size_t dim = 0; dim < pieces.size(); ++dim) {
    const Piece& piece = pieces[dim];
    if (route.through.dims[dim].empty() || piece == shard_piece(tensor.shape[dim], piece.axes)) continue;
    const std::string cause =
        fmt::format("halo of \"{}\" on axis {} {}", graph_.values[value].name, dim, purpose.cause);
    value =
        emitter_.exchange_halos(value, dim, tensor.shape[dim].int_value(), piece, {purpose.origins, cause});
  }
  return value;
}

ValueId Holdings::fetch_whole(ValueId value, const Purpose& purpose) {
  const tir::Shape shape = graph_.values[value].shape;
  return fetch(value, shard_pieces(shape, whole(shape.size()).dims), {}, purpose);
}

ValueId Holdings::assemble(ValueId value, const Purpose& purpose) {
  if (is_plain_constant(value)) return value;
  Held& tensor = held(value);
  const auto home = std::ranges::find(tensor.placements, propagation_.dims_of(value), &Placement::dims);
  if (home == tensor.placements.end() || has_whole(value)) return fetch_whole(value, purpose);
  const Placement all = whole(tensor.shape.size());
  return reshard(tensor, home - tensor.placements.begin(), all, plan_reshard(tensor.shape, *home, all),
                 purpose);
}

ValueId Holdings::reshard(Held& tensor, size_t source, const Placement& to, const Reshard& plan,
                          Purpose purpose) {
  if (plan.moves.empty()) return tensor.values[source];
  const auto text = [&](const Placement& placement) {
    return to_text(propagation_.mesh, placement.dims, placement.partial);
  };
  purpose.cause = fmt::format("\"{}\" from {} to {} {}", graph_.values[tensor.values[source]].name,
                              text(tensor.placements[source]), text(to), purpose.cause);
  tensor.values.push_back(emitter_.reshard(tensor.values[source], plan, purpose));
  tensor.placements.push_back(to);
  return tensor.values.back();
}

Purpose purpose_of(const Node& node) { return {node.origins, "at " + describe(node)}; }

}  // namespace heddle::relay::sharding
