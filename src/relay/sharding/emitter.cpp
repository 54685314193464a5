#include "relay/sharding/emitter.h"

#include "support/containers.h"
#include "tir/analyzer.h"
#include "topi/functions.h"
#include "topi/tensor.h"

namespace heddle::relay::sharding {

using tir::Expr;
using tir::Indices;
using tir::Shape;

namespace {

using Groups = std::vector<std::vector<int32_t>>;

Axes flattened(const std::vector<Axes>& dims) {
  Axes axes;
  for (const Axes& dim : dims) axes.insert(axes.end(), dim.begin(), dim.end());
  return axes;
}

/// By dimension: the axes that `longer` has at its end and `shorter` lacks.
std::vector<Axes> surplus(const Placement& longer, const Placement& shorter) {
  std::vector<Axes> dims = longer.dims;
  for (size_t i = 0; i < dims.size(); ++i)
    dims[i].erase(dims[i].begin(), dims[i].begin() + std::min(dims[i].size(), shorter.dims[i].size()));
  return dims;
}

size_t first_cut(const std::vector<Axes>& dims) {
  return std::ranges::find_if_not(dims, &Axes::empty) - dims.begin();
}

/// Whether the parts that `dims` cut `whole` into follow each other in its memory, so that no copy is needed.
bool are_consecutive(const std::vector<Axes>& dims, const Shape& whole, const Shape& part) {
  const size_t dim = first_cut(dims);
  return dims[dim] == flattened(dims) && part[dim] * ways_of(dims[dim]) == whole[dim] &&
         std::all_of(whole.begin(), whole.begin() + dim, topi::is_one);
}

/// Pairs each rank with one that is to hold its shard.
Groups permutation(const Mesh& mesh, const Move& move) {
  const Groups senders = mesh.groups(concatenate(flattened(move.from.dims), move.from.partial));
  const Groups receivers = mesh.groups(concatenate(flattened(move.to.dims), move.to.partial));
  Groups pairs;
  for (size_t group = 0; group < senders.size(); ++group) {
    for (size_t i = 0; i < senders[group].size(); ++i)
      pairs.push_back({senders[group][i], receivers[group][i]});
  }
  return pairs;
}

/// Pairs in which each rank receives from the one that is `distance` further along the axes.
Groups shift(const Mesh& mesh, const Axes& axes, int64_t distance) {
  Groups pairs;
  for (const std::vector<int32_t>& group : mesh.groups(axes)) {
    for (int64_t i = std::max<int64_t>(-distance, 0); std::max(i, i + distance) < std::ssize(group); ++i)
      pairs.push_back({group[i + distance], group[i]});
  }
  return pairs;
}

std::map<std::string, Attribute> slice_attributes(const Mesh& mesh, const Pieces& pieces) {
  std::vector<int64_t> starts;
  std::vector<int64_t> steps;
  for (const Piece& piece : pieces) {
    if (!piece.extent.as_int()) return {};
    int64_t step = piece.step.int_value() * ways_of(piece.axes);
    for (const MeshAxis& axis : piece.axes)
      steps.insert(steps.end(), {std::ssize(starts), mesh.stride(axis), axis.size, step /= axis.size});
    starts.push_back(piece.start.int_value());
  }
  return {{"starts", starts}, {"steps", steps}};
}

}  // namespace

Expr Emitter::origin_of(const Piece& piece) const {
  return piece.start + mesh_.shard_of(graph_.partition->rank, piece.axes) * piece.step;
}

ValueId Emitter::slice(ValueId value, const Pieces& pieces, const Purpose& purpose) {
  const Shape shape = map_to_vector(pieces, &Piece::extent);
  if (shape == graph_.values[value].shape && flattened(map_to_vector(pieces, &Piece::axes)).empty())
    return value;
  const ValueId result =
      add_view(std::string(local_slice_op), {value}, shape, purpose, [&](const Tensors& in, Indices i) {
        for (size_t dim = 0; dim < i.size(); ++dim) {
          const Expr& size = in[0].shape()[dim];
          i[dim] = i[dim] + origin_of(pieces[dim]);
          if (sticks_out(pieces[dim], size)) i[dim] = topi::clamp(i[dim], 0, size - 1);
        }
        return in[0](i);
      });
  graph_.nodes.back().attributes = slice_attributes(mesh_, pieces);
  return result;
}

ValueId Emitter::reshard(ValueId value, const Reshard& plan, const Purpose& purpose) {
  for (const Move& step : plan.moves) value = move(value, step, purpose);
  return value;
}

ValueId Emitter::move(ValueId value, const Move& move, const Purpose& purpose) {
  const Shape before = graph_.values[value].shape;
  const std::vector<Axes> added = surplus(move.to, move.from);
  const std::vector<Axes> removed = surplus(move.from, move.to);
  if (!move.kind) {
    Pieces pieces(before.size());
    for (size_t dim = 0; dim < pieces.size(); ++dim)
      pieces[dim] = {added[dim], 0, move.shape[dim], move.shape[dim]};
    return slice(value, pieces, purpose);
  }
  Collective collective{*move.kind, move.from.reduction};
  if (move.kind == CollectiveKind::permute || move.kind == CollectiveKind::all_reduce) {
    Axes reduced = move.from.partial;
    std::erase_if(reduced, [&](const MeshAxis& axis) { return contains(move.to.partial, axis); });
    collective.groups = reduced.empty() ? permutation(mesh_, move) : mesh_.groups(reduced);
    return add_collective(std::move(collective), value, before, purpose);
  }

  // The others scatter parts along one dimension, gather them along some, or do both.
  const bool scatters = move.kind != CollectiveKind::all_gather;
  const Axes members = flattened(scatters ? added : removed);
  collective.groups = mesh_.groups(members);
  Shape part = before;
  if (scatters) {
    const size_t dim = first_cut(added);
    part[dim] = move.shape[dim];
    if (!are_consecutive(added, before, part))
      value = line_up_parts(value, dim, part[dim], ways_of(members), purpose);
  }
  if (move.kind == CollectiveKind::reduce_scatter || are_consecutive(removed, move.shape, part))
    return add_collective(std::move(collective), value, move.shape, purpose);
  const ValueId parts =
      add_collective(std::move(collective), value, topi::inserted(part, 0, ways_of(members)), purpose);
  return join_parts(parts, removed, move.shape, purpose);
}

ValueId Emitter::line_up_parts(ValueId value, size_t dim, const Expr& extent, int64_t parts,
                               const Purpose& purpose) {
  const Shape shape = topi::inserted(topi::replaced(graph_.values[value].shape, dim, extent), 0, parts);
  return add_view("line_up_parts", {value}, shape, purpose, [&](const Tensors& in, const Indices& i) {
    const Expr index = min(i[0] * extent + i[dim + 1], in[0].shape()[dim] - 1);
    return in[0](topi::replaced(topi::without(i, 0), dim, index));
  });
}

ValueId Emitter::join_parts(ValueId parts, const std::vector<Axes>& gathered, const Shape& shape,
                            const Purpose& purpose) {
  return add_view("join_parts", {parts}, shape, purpose, [&](const Tensors& in, Indices i) {
    Expr part = 0;
    for (size_t dim = 0; dim < i.size(); ++dim) {
      if (gathered[dim].empty()) continue;
      const Expr& extent = in[0].shape()[dim + 1];
      part = part * ways_of(gathered[dim]) + floor_div(i[dim], extent);
      i[dim] = floor_mod(i[dim], extent);
    }
    return in[0](topi::inserted(i, 0, part));
  });
}

ValueId Emitter::exchange_halos(ValueId value, size_t dim, int64_t size, const Piece& piece,
                                const Purpose& purpose) {
  const Shape shard = graph_.values[value].shape;
  const std::vector<Halo> halos = find_halos(piece, size);
  const std::vector<ValueId> parts = map_to_vector(halos, [&](const Halo& halo) {
    if (halo.distance == 0) return value;
    Pieces edge = shard_pieces(shard, whole(shard.size()).dims);
    edge[dim] = {.start = halo.begin, .extent = halo.end - halo.begin};
    return add_collective(
        {.kind = CollectiveKind::permute, .groups = shift(mesh_, piece.axes, halo.distance)},
        slice(value, edge, purpose), map_to_vector(edge, &Piece::extent), purpose);
  });
  const Expr own_start = origin_of({piece.axes, piece.start, piece.step - shard[dim]});
  const Shape shape = topi::replaced(shard, dim, piece.extent);
  return add_view("join_halos", parts, shape, purpose, [&](const Tensors& in, const Indices& i) {
    Expr element;
    for (size_t k = halos.size(); k-- > 0;) {
      const Expr index = own_start + i[dim] - shard[dim] * halos[k].distance;
      const Expr inside = topi::clamp(index - halos[k].begin, 0, in[k].shape()[dim] - 1);
      const Expr load = in[k](topi::replaced(i, dim, inside));
      element = element.defined() ? if_then_else(index < shard[dim], load, element) : load;
    }
    return element;
  });
}

ValueId Emitter::add_view(const std::string& op, const std::vector<ValueId>& inputs, const Shape& shape,
                          const Purpose& purpose, const Element& element) {
  const ValueId result =
      add_node(graph_, {.op = op, .inputs = inputs, .origins = purpose.origins}, [&](const Tensors& in) {
        return Tensors{compute(op, shape, [&](const Indices& i) { return element(in, i); })};
      })[0];
  graph_.values[result].name = graph_.values[inputs[0]].name;
  return result;
}

ValueId Emitter::add_collective(Collective collective, ValueId value, const Shape& shape,
                                const Purpose& purpose) {
  collective.cause = purpose.cause;
  collective.assembles_output = purpose.assembles_output;
  const ValueId result = graph_.add_value({graph_.values[value].name, graph_.values[value].dtype, shape});
  graph_.nodes.push_back({.op = std::string(name_of(collective.kind)),
                          .inputs = {value},
                          .outputs = {result},
                          .origins = purpose.origins,
                          .action = std::move(collective)});
  return result;
}

}  // namespace heddle::relay::sharding
