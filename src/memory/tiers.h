#pragma once

#include <cstdint>
#include <optional>
#include <vector>

/// Planning for two tiers of memory: a small one that kernels use, and a slow one that holds the rest.
namespace heddle::memory {

struct Tensor {
  enum class Kind : uint8_t {
    activation,  ///< Its first use computes it.
    weight,      ///< Slow memory has it from the start, and no step changes it.
    window,      ///< A part of an operand in slow memory, which is in fast memory only around each use.
  };

  Kind kind = Kind::activation;
  int64_t size = 0;
  std::vector<int64_t> uses;  ///< The steps that need it in fast memory, in order.
};

/// One step of a program.
struct Moment {
  double seconds = 0;
  /// The first of the steps that always run one after another up to this one. A copy stays among them.
  int64_t block_start = 0;
  bool is_nested = false;  ///< Whether it may be skipped or repeated.
};

struct Link {
  double bytes_per_second = 1;
  double latency_seconds = 0;

  double seconds_for(int64_t bytes) const {
    return latency_seconds + static_cast<double>(bytes) / bytes_per_second;
  }
};

struct Problem {
  std::vector<Moment> steps;
  std::vector<Tensor> tensors;
  std::optional<int64_t> capacity;  ///< For the arena and the resident weights together.
  Link link;
  bool prefetches = true;
  bool fills_windows_ahead = true;

  bool may_prefetch(const Tensor& tensor) const {
    return prefetches && (fills_windows_ahead || tensor.kind != Tensor::Kind::window);
  }
};

/// A time that a tensor spends in the arena: the steps in [start, end).
struct Stay {
  enum class Arrival : uint8_t {
    computed,
    prefetched,  ///< The copy is queued just before `start`, and awaited just before `first_use`.
    on_demand,   ///< The space is only reserved. The step that uses it fills it, and the ledger pays nothing.
  };

  int64_t tensor = 0;
  Arrival arrival = Arrival::computed;
  int64_t start = 0;
  int64_t first_use = 0;
  int64_t last_use = 0;
  int64_t end = 0;
  bool is_evicted = false;   ///< Whether it is copied out between `last_use` and `end`.
  double stall_seconds = 0;  ///< How long the program is expected to wait for it to arrive.
  int64_t offset = 0;

  bool operator==(const Stay&) const = default;
};

struct TierPlan {
  std::vector<bool> is_resident;  ///< By tensor: whether it is always in fast memory, outside the arena.
  std::vector<Stay> stays;        ///< Ordered by first use. Copies are queued in this order.
  std::vector<double> ledger;     ///< By step: how much of its time the link spends on prefetches.
  int64_t resident_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t lower_bound_bytes = 0;  ///< The least arena for these stays.
  int64_t neediest_step = 0;      ///< If nothing fits: the step whose own tensors take the most space.
  double stall_seconds = 0;       ///< In all, evictions included.

  int64_t bytes() const { return resident_bytes + arena_bytes; }
};

/// If no plan fits, gives the smallest. That does not depend on the capacity, so its size is one that works.
TierPlan plan_tiers(const Problem& problem);

}  // namespace heddle::memory
