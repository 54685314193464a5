#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace heddle::relay {

/// A flow network of numbered vertices, with a source and a sink beside them.
class Network {
 public:
  explicit Network(size_t vertices) : edges_from_(vertices + 2) {}

  size_t source() const { return edges_from_.size() - 2; }
  size_t sink() const { return edges_from_.size() - 1; }
  /// Each path from the source to the sink needs an edge that has a capacity.
  void connect(size_t from, size_t to, int64_t capacity = INT64_MAX);

  /// By vertex: whether it is on the source's side of the minimum cut that lies nearest to the source.
  std::vector<bool> minimum_cut();

 private:
  struct Edge {
    size_t to;
    int64_t room;
  };

  /// `reached_by` has the last edge of a path to each vertex.
  void augment(const std::vector<size_t>& reached_by);

  std::vector<Edge> edges_;  ///< Each is beside its reverse.
  std::vector<std::vector<size_t>> edges_from_;
};

}  // namespace heddle::relay
