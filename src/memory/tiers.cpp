#include "memory/tiers.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "memory/draft.h"
#include "support/containers.h"

namespace heddle::memory {
namespace {

/// The shares of the capacity that are left unplanned, in turn, until the offsets fit too.
constexpr std::array fragmentation_allowances{0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5};
/// A copy that hides behind a kernel still costs that kernel this share of its time.
constexpr double hidden_copy_cost = 0.25;
/// A weight in a loop is probably read about this often.
constexpr double nested_repeats = 8;

std::vector<bool> no_residents(const Problem& problem) { return std::vector<bool>(problem.tensors.size()); }

/// Space that is kept for prefetching goes by this.
int64_t largest_prefetch(const Problem& problem) {
  int64_t largest = 0;
  for (const Tensor& tensor : problem.tensors) {
    if (tensor.kind != Tensor::Kind::activation && problem.may_prefetch(tensor))
      largest = std::max(largest, tensor.size);
  }
  return largest;
}

/// Space that prefetching leaves over goes to the weights that would cost the most time for each byte.
std::vector<bool> choose_residents(const Problem& problem, int64_t budget) {
  Draft streamed(problem, no_residents(problem));
  streamed.evict_activations(budget);
  const int64_t least = streamed.peak();
  streamed.prefetch(std::min(budget, least + 2 * largest_prefetch(problem)));

  std::vector<double> seconds_per_byte(problem.tensors.size());
  for (const Stay& stay : streamed.plan().stays) {
    const int64_t size = problem.tensors[stay.tensor].size;
    const double seconds = stay.stall_seconds + hidden_copy_cost * problem.link.seconds_for(size);
    const double repeats = problem.steps[stay.first_use].is_nested ? nested_repeats : 1;
    seconds_per_byte[stay.tensor] += repeats * seconds / static_cast<double>(std::max<int64_t>(size, 1));
  }
  std::vector<size_t> order(problem.tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t tensor) { return seconds_per_byte[tensor]; });

  std::vector<bool> is_resident = no_residents(problem);
  int64_t room = budget - streamed.peak();
  for (const size_t index : order) {
    const Tensor& tensor = problem.tensors[index];
    if (tensor.kind == Tensor::Kind::activation || tensor.size > room) continue;
    is_resident[index] = true;
    room -= tensor.size;
  }
  return is_resident;
}

TierPlan plan_within(const Problem& problem, int64_t budget, int64_t capacity) {
  Draft draft(problem, choose_residents(problem, budget));
  const int64_t resident_bytes = draft.plan().resident_bytes;
  budget -= resident_bytes;
  draft.evict_activations(budget);
  draft.hold_weights_between_uses(budget - largest_prefetch(problem));
  draft.prefetch(budget);
  draft.overlap_evictions(budget);
  return std::move(draft).place(capacity - resident_bytes);
}

/// `bare` has nothing in fast memory but what each step must have.
TierPlan plan_smallest(const Problem& problem, const Draft& bare) {
  Draft draft(problem, no_residents(problem));
  draft.evict_activations(bare.peak());
  draft.overlap_evictions(0);
  TierPlan plan = std::move(draft).place(std::nullopt);
  plan.neediest_step = bare.fullest_step();
  return plan;
}

}  // namespace

TierPlan plan_tiers(const Problem& problem) {
  Draft whole(problem, map_to_vector(problem.tensors, [](const Tensor& tensor) {
                return tensor.kind != Tensor::Kind::activation;
              }));
  const int64_t capacity = problem.capacity.value_or(INT64_MAX);
  if (whole.plan().resident_bytes + whole.peak() <= capacity) {
    TierPlan plan = std::move(whole).place(std::nullopt);
    if (plan.bytes() <= capacity) return plan;
  }
  Draft bare(problem, no_residents(problem));
  bare.evict_activations(0);
  for (const double allowance : fragmentation_allowances) {
    const int64_t budget = capacity - static_cast<int64_t>(allowance * static_cast<double>(capacity));
    if (budget < bare.peak()) break;
    TierPlan plan = plan_within(problem, budget, capacity);
    if (plan.bytes() <= capacity) return plan;
  }
  return plan_smallest(problem, bare);
}

}  // namespace heddle::memory
