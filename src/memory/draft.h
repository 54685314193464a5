#pragma once

#include "memory/tiers.h"

namespace heddle::memory {

/// A plan whose stays have no offsets yet, and the bytes that they take at each step. It starts with each
/// activation held for its whole life, and each weight that is not resident read on demand at every use.
class Draft {
 public:
  Draft(const Problem& problem, std::vector<bool> is_resident);

  /// Each of these keeps the arena's load within `budget` as far as it can. They apply in this order.
  void evict_activations(int64_t budget);
  void hold_weights_between_uses(int64_t budget);
  void prefetch(int64_t budget);
  void overlap_evictions(int64_t budget);

  const TierPlan& plan() const { return plan_; }
  int64_t peak() const;
  int64_t fullest_step() const;
  /// Gives the stays their offsets: the first that fit in `capacity`, or else the tightest.
  TierPlan place(std::optional<int64_t> capacity) &&;

 private:
  int64_t size_of(const Stay& stay) const { return problem_.tensors[stay.tensor].size; }
  double cost_of(const Stay& stay) const { return problem_.link.seconds_for(size_of(stay)); }
  bool is_window(const Stay& stay) const {
    return problem_.tensors[stay.tensor].kind == Tensor::Kind::window;
  }
  bool may_prefetch(const Stay& stay) const;
  int64_t step_at(double time) const;
  void add_load(int64_t start, int64_t end, int64_t bytes);
  void list_stays();
  std::vector<int64_t> wanted_starts() const;
  void spend(double from, double to);

  const Problem& problem_;
  TierPlan plan_;
  std::vector<std::vector<bool>> is_held_;  ///< By tensor and use: whether it stays on until its next use.
  std::vector<int64_t> load_;
  std::vector<double> times_;  ///< When each step starts, with no stall counted, and then when the last ends.
};

}  // namespace heddle::memory
