#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "heddle/array.h"
#include "runtime/machine.h"

namespace heddle::runtime::trials {

/// The array, where that machine's kernels can read it.
std::shared_ptr<std::byte> place(Machine& machine, const Array& array);

/// Hands out made-up weights in turn from a stretch as long as all of a model's, so that each is as cold as
/// it is in the model.
class ColdWeights {
 public:
  explicit ColdWeights(Machine& machine) : machine_(machine) {}

  /// Wider integers may be indices, or sizes.
  static bool can_stand_in_for(DType dtype);

  /// Makes room for one launch's weights, of which only types and shapes matter, and `cold_bytes` in all.
  void reserve(const std::vector<Array>& weights, size_t cold_bytes);
  void* take(const Array& weight);

 private:
  struct Stretch {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
    size_t next = 0;
  };

  Machine& machine_;
  std::map<DType, Stretch> stretches_;
};

}  // namespace heddle::runtime::trials
