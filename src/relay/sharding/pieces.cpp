#include "relay/sharding/pieces.h"

#include <map>

#include "support/containers.h"
#include "support/math.h"
#include "tir/analyzer.h"

namespace heddle::relay::sharding {

using tir::Expr;

namespace {

/// Several iterators may be cut if the shards of each follow on from those of the next, like digits.
std::optional<Piece> piece_read(const Affine& index, const Pieces& iterators) {
  Piece read{.start = index.offset, .extent = 1};
  for (const auto& [iterator, coefficient] : index.terms) {
    const Piece& piece = iterators[iterator];
    if (!piece.extent.as_int()) return std::nullopt;
    const Expr reach = (piece.extent - 1) * coefficient;
    read.start = read.start + piece.start * coefficient + min(reach, 0);
    read.extent = read.extent + max(reach, -reach);
    if (piece.axes.empty()) continue;
    const Expr step = piece.step * coefficient;
    if (!read.axes.empty() && read.step != step * ways_of(piece.axes)) return std::nullopt;
    read.step = step;
    append(read.axes, piece.axes);
  }
  return read;
}

Piece piece_read(const std::optional<Affine>& index, const Expr& size, const Pieces& iterators) {
  if (index && index->offset == 0 && index->terms.size() == 1 && index->terms[0].coefficient == 1) {
    const Piece& piece = iterators[index->terms[0].iterator];
    if (piece == shard_piece(size, piece.axes)) return piece;
  }
  const std::optional<Piece> read = index && size.as_int() > 0 ? piece_read(*index, iterators) : std::nullopt;
  return read && !read->axes.empty() ? *read : shard_piece(size, {});
}

int64_t elements_received(const std::vector<Halo>& halos) {
  int64_t count = 0;
  for (const Halo& halo : halos) count += halo.distance == 0 ? 0 : halo.end - halo.begin;
  return count;
}

}  // namespace

Piece shard_piece(const Expr& size, const Axes& axes) {
  const Expr extent = shard_extent(size, ways_of(axes));
  return {.axes = axes, .step = axes.empty() ? 0 : extent, .extent = extent};
}

Pieces shard_pieces(const tir::Shape& shape, const std::vector<Axes>& dims) {
  Pieces pieces;
  for (size_t dim = 0; dim < shape.size(); ++dim) pieces.push_back(shard_piece(shape[dim], dims[dim]));
  return pieces;
}

bool sticks_out(const Piece& piece, const Expr& size) {
  if (piece.axes.empty()) return false;
  const Expr last = piece.start + piece.step * (ways_of(piece.axes) - 1);
  return !tir::Analyzer().can_prove(min(piece.start, last) >= 0 &&
                                    max(piece.start, last) + piece.extent <= size);
}

Pieces pieces_read(const Operand& operand, const Pieces& iterators) {
  Pieces pieces;
  Axes used;
  for (size_t dim = 0; dim < operand.indices.size(); ++dim) {
    const Expr& size = operand.buffer.shape()[dim];
    const Piece piece = piece_read(operand.indices[dim], size, iterators);
    pieces.push_back(clashes(piece.axes, used) ? shard_piece(size, {}) : piece);
    used = concatenate(std::move(used), piece.axes);
  }
  return pieces;
}

std::vector<Halo> find_halos(const Piece& piece, int64_t size) {
  const int64_t ways = ways_of(piece.axes);
  const int64_t held = heddle::ceil_div(size, ways);
  std::map<int64_t, Halo> halos{{0, {0, 0, held}}};
  for (int64_t shard = 0; shard < ways; ++shard) {
    const int64_t start = piece.start.int_value() + piece.step.int_value() * shard;
    const int64_t end = std::min(start + piece.extent.int_value(), size);
    for (int64_t at = std::max<int64_t>(start, 0); at < end; at = (at / held + 1) * held) {
      const int64_t owner = at / held;
      const Halo needed{owner - shard, at % held, std::min(end - owner * held, held)};
      Halo& halo = halos.try_emplace(needed.distance, needed).first->second;
      halo.begin = std::min(halo.begin, needed.begin);
      halo.end = std::max(halo.end, needed.end);
    }
  }
  return map_to_vector(halos, [](const auto& entry) { return entry.second; });
}

Route find_route(const tir::Shape& shape, const Placement& from, const Pieces& pieces, const Axes& partial) {
  Route route{{map_to_vector(pieces, &Piece::axes), partial}};
  const double volume = volume_of(map_to_vector(pieces, &Piece::extent));
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const Piece& piece = pieces[dim];
    if (piece == shard_piece(shape[dim], piece.axes)) continue;
    const int64_t size = shape[dim].int_value();
    const int64_t received = from.dims[dim].empty() ? size : elements_received(find_halos(piece, size));
    if (received >= size) {
      route.through.dims[dim] = {};
    } else {
      route.cost += volume / volume_of({piece.extent}) * static_cast<double>(received);
    }
  }
  route.reshard = plan_reshard(shape, from, route.through);
  route.cost += route.reshard.cost;
  return route;
}

}  // namespace heddle::relay::sharding
