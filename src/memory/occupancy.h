#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "memory/offsets.h"

namespace heddle::memory {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Which bytes are taken when. It is a segment tree over time whose nodes hold merged ranges. A query
/// drops the gaps that are too small as it goes, so it seldom looks at most of the buffers that are live.
class Occupancy {
 public:
  /// Empty, and ready for questions about any of `buffers`.
  explicit Occupancy(std::span<const Lifetime> buffers);

  void take(const Lifetime& buffer, int64_t offset);
  /// The ranges that hold the buffer and are free for all its life, in order. The last has no end.
  std::vector<ByteRange> gaps_for(const Lifetime& buffer);
  /// How many ranges the queries have looked at.
  int64_t steps() const { return steps_; }

 private:
  struct Ranges {
    std::vector<ByteRange> merged;  ///< In order, with a gap between neighbours.
    int64_t bytes = 0;

    void add(ByteRange added);
  };

  struct Node {
    Ranges throughout;  ///< Taken for the node's whole period.
    Ranges at_times;    ///< Taken by buffers that are recorded here or below.
  };

  /// Calls `visit(node, is_covered)` from the root down to the largest nodes that the buffer's life covers.
  template <class Visit>
  void descend(const Lifetime& buffer, size_t node, size_t first, size_t last, const Visit& visit) const;

  /// Two lives overlap only if one holds the other's start, so these are the only steps that matter.
  std::vector<int64_t> starts_;
  std::vector<Node> nodes_;
  int64_t steps_ = 0;
};

}  // namespace heddle::memory
