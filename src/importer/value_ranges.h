#pragma once

#include <unordered_map>

#include "importer/known_values.h"

namespace heddle::importer {

/// Bounds the elements of values by interval arithmetic on their definitions: the sum of a mask is at most
/// its size. A run checks each bound that a size relies on.
class ValueRanges {
 public:
  /// Either end may be infinite.
  struct Span {
    double min;
    double max;
  };

  ValueRanges(const relay::Graph& graph, KnownValues& known) : graph_(graph), known_(known) {}

  /// Holds every element of a value of integers.
  tir::Interval of(relay::ValueId value);

 private:
  void add_results(const relay::Node& node);

  const relay::Graph& graph_;
  KnownValues& known_;
  std::unordered_map<relay::ValueId, Span> spans_;
};

}  // namespace heddle::importer
