#include "relay/autodiff/minimum_cut.h"

#include <algorithm>

namespace heddle::relay {

void Network::connect(size_t from, size_t to, int64_t capacity) {
  edges_from_[from].push_back(edges_.size());
  edges_.push_back({to, capacity});
  edges_from_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

// Each round searches breadth first, and augments along the tree's path to each edge into the sink.
std::vector<bool> Network::minimum_cut() {
  while (true) {
    std::vector<bool> is_reached(edges_from_.size());
    std::vector<size_t> reached_by(edges_from_.size());
    std::vector<size_t> queue{source()};
    is_reached[source()] = true;
    bool has_grown = false;
    for (size_t next = 0; next < queue.size(); ++next) {
      for (const size_t edge : edges_from_[queue[next]]) {
        const auto [to, room] = edges_[edge];
        if (room == 0 || is_reached[to]) continue;
        reached_by[to] = edge;
        if (to == sink()) {
          augment(reached_by);
          has_grown = true;
        } else {
          is_reached[to] = true;
          queue.push_back(to);
        }
      }
    }
    if (!has_grown) return is_reached;
  }
}

void Network::augment(const std::vector<size_t>& reached_by) {
  std::vector<size_t> path;
  for (size_t vertex = sink(); vertex != source(); vertex = edges_[path.back() ^ 1U].to)
    path.push_back(reached_by[vertex]);
  int64_t flow = INT64_MAX;
  for (const size_t edge : path) flow = std::min(flow, edges_[edge].room);
  for (const size_t edge : path) {
    edges_[edge].room -= flow;
    edges_[edge ^ 1U].room += flow;
  }
}

}  // namespace heddle::relay
