#include <cstring>
#include <utility>

#include "relay/passes.h"
#include "relay/sharding/emitter.h"
#include "relay/sharding/sharding.h"

namespace heddle::relay {
namespace {

using Ints = std::vector<int64_t>;

/// Copies the box of `piece`'s shape that begins at `starts`. Where that sticks out, the edge is repeated.
class BoxCopy {
 public:
  BoxCopy(const Array& source, const Ints& starts, const Array& piece)
      : source_(source),
        starts_(starts),
        shape_(piece.shape()),
        next_(static_cast<std::byte*>(piece.data())) {}

  void run() { copy(0, 0); }

 private:
  /// `row` is the flat index of the dimensions before `dim`.
  void copy(size_t dim, int64_t row) {
    if (dim == shape_.size()) return append(row, 1);
    const int64_t size = source_.shape()[dim];
    const int64_t start = starts_[dim];
    if (dim + 1 == shape_.size() && start >= 0 && start + shape_[dim] <= size)
      return append(row * size + start, shape_[dim]);
    for (int64_t i = 0; i < shape_[dim]; ++i)
      copy(dim + 1, row * size + std::clamp<int64_t>(start + i, 0, size - 1));
  }

  void append(int64_t first, int64_t count) {
    const size_t element = size_of(source_.dtype());
    std::memcpy(next_, static_cast<const std::byte*>(source_.data()) + first * element, count * element);
    next_ += count * element;
  }

  const Array& source_;
  const Ints& starts_;
  const Ints& shape_;
  std::byte* next_;
};

Ints starts_on(int rank, const Node& slice) {
  Ints starts = std::get<Ints>(slice.attributes.at("starts"));
  const Ints& steps = std::get<Ints>(slice.attributes.at("steps"));
  for (size_t i = 0; i < steps.size(); i += 4)
    starts[steps[i]] += rank / steps[i + 1] % steps[i + 2] * steps[i + 3];
  return starts;
}

void split(const Value& source, const Node& slice, int ranks, Value& result) {
  std::map<std::pair<const void*, Ints>, Array> pieces;  // Ranks that hold the same one share it.
  for (int rank = 0; rank < ranks; ++rank) {
    const Array& held = source.shards.empty() ? *source.constant : source.shards[rank];
    const auto [piece, is_new] = pieces.try_emplace({held.data(), starts_on(rank, slice)});
    if (is_new) {
      piece->second = Array(result.dtype, *constant_sizes(result.shape));
      if (piece->second.size() > 0) BoxCopy(held, piece->first.second, piece->second).run();
    }
    result.shards.push_back(piece->second);
  }
  result.constant = result.shards[0];
}

}  // namespace

void split_weights(Graph& graph) {
  if (!graph.partition) return;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op == sharding::local_slice_op && node.inputs.size() == 1 &&
        graph.values[node.inputs[0]].constant) {
      split(graph.values[node.inputs[0]], node, graph.partition->ranks, graph.values[node.outputs[0]]);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  remove_dead_code(graph);
  for (Value& value : graph.values) {
    if (!value.constant) value.shards.clear();
  }
}

}  // namespace heddle::relay
