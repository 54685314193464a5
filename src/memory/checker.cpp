#include "memory/checker.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "support/containers.h"
#include "support/error.h"

namespace heddle::memory {
namespace {

void require(bool holds, std::string_view subject, int64_t number, std::string_view fault) {
  if (!holds) fail("the memory plan is wrong, which is a fault in Heddle: {} {} {}", subject, number, fault);
}

/// Follows one tensor from stay to stay.
void check_uses(const Problem& problem, int64_t index, const std::vector<const Stay*>& stays) {
  const auto expect = [&](bool holds, std::string_view fault) { require(holds, "tensor", index, fault); };
  const Tensor& tensor = problem.tensors[index];
  const bool is_activation = tensor.kind == Tensor::Kind::activation;
  auto use = tensor.uses.begin();
  const Stay* previous = nullptr;
  for (const Stay* stay : stays) {
    expect(use != tensor.uses.end() && *use == stay->first_use, "arrives late");
    use = std::upper_bound(use, tensor.uses.end(), stay->last_use);
    expect(stay->start <= stay->first_use && stay->last_use < stay->end, "is used outside its stay");
    expect((stay->arrival == Stay::Arrival::computed) == (is_activation && previous == nullptr),
           "has no source");
    expect(stay->arrival == Stay::Arrival::prefetched || stay->start == stay->first_use,
           "holds space before it needs it");
    expect(problem.steps[stay->first_use].block_start <= stay->start,
           "is fetched by a step that may not run");
    if (is_activation && previous != nullptr) {
      expect(previous->is_evicted && previous->end <= stay->start, "is fetched before it is evicted");
      expect(!problem.steps[previous->end - 1].is_nested && !problem.steps[stay->first_use].is_nested,
             "moves within control flow");
    }
    expect(is_activation || problem.steps[stay->last_use].block_start <= stay->start,
           "is held across control flow");
    expect(tensor.kind != Tensor::Kind::window || stay->end == stay->first_use + 1,
           "is a window that outlives its use");
    previous = stay;
  }
  expect(use == tensor.uses.end(), "is not in fast memory at a use");
}

/// Replays the plan on a clock that counts its stalls. The link takes one copy at a time, as they are queued.
void check_timing(const Problem& problem, const TierPlan& plan) {
  std::vector<Stay> copies = plan.stays;
  std::erase_if(copies, [](const Stay& stay) { return stay.arrival != Stay::Arrival::prefetched; });
  std::ranges::stable_sort(copies, {}, &Stay::start);
  std::vector<double> stalls(problem.steps.size());
  for (const Stay& copy : copies) stalls[copy.first_use] += copy.stall_seconds;
  std::vector<double> reached{0};
  for (size_t step = 0; step < stalls.size(); ++step)
    reached.push_back(reached.back() + stalls[step] + problem.steps[step].seconds);
  const double rounding = 1e-9 * reached.back();

  double link_free = 0;
  double billed = 0;
  for (const Stay& copy : copies) {
    const double seconds = problem.link.seconds_for(problem.tensors[copy.tensor].size);
    link_free = std::max(link_free, reached[copy.start]) + seconds;
    billed += seconds - copy.stall_seconds;
    require(link_free <= reached[copy.first_use] + stalls[copy.first_use] + rounding, "tensor", copy.tensor,
            "arrives late");
  }
  for (int64_t step = 0; step < std::ssize(problem.steps); ++step)
    require(plan.ledger[step] <= problem.steps[step].seconds + rounding, "step", step,
            "gives more time to copies than it has");
  require(std::abs(std::accumulate(plan.ledger.begin(), plan.ledger.end(), 0.0) - billed) <= rounding,
          "the ledger of its", std::ssize(copies), "prefetches does not add up");
}

}  // namespace

void check_offsets(std::span<const Lifetime> buffers, std::span<const int64_t> offsets, int64_t capacity) {
  std::vector<std::tuple<int64_t, bool, int64_t>> events;  // When, whether it starts, and which.
  for (int64_t i = 0; i < std::ssize(buffers); ++i) {
    if (buffers[i].size == 0 || buffers[i].start >= buffers[i].end) continue;
    require(offsets[i] >= 0 && offsets[i] + buffers[i].size <= capacity, "buffer", i, "is over the capacity");
    events.insert(events.end(), {{buffers[i].start, true, i}, {buffers[i].end, false, i}});
  }
  std::ranges::sort(events);
  std::map<int64_t, int64_t> begin_by_end;
  for (const auto& [step, starts, i] : events) {
    const int64_t end = offsets[i] + buffers[i].size;
    if (!starts) {
      begin_by_end.erase(end);
      continue;
    }
    const auto above = begin_by_end.upper_bound(offsets[i]);
    require(above == begin_by_end.end() || above->second >= end, "buffer", i, "overlaps another");
    begin_by_end.emplace(end, offsets[i]);
  }
}

void check_plan(const Problem& problem, const TierPlan& plan) {
  std::vector<std::vector<const Stay*>> stays(problem.tensors.size());
  for (const Stay& stay : plan.stays) stays[stay.tensor].push_back(&stay);
  int64_t bytes = plan.arena_bytes;
  for (int64_t i = 0; i < std::ssize(problem.tensors); ++i) {
    if (plan.is_resident[i]) {
      bytes += problem.tensors[i].size;
    } else {
      check_uses(problem, i, stays[i]);
    }
  }
  require(bytes <= problem.capacity.value_or(bytes), "its peak of", bytes, "bytes is over the capacity");
  const auto lifetime_of = [&](const Stay& stay) {
    return Lifetime{stay.start, stay.end, problem.tensors[stay.tensor].size};
  };
  check_offsets(map_to_vector(plan.stays, lifetime_of), map_to_vector(plan.stays, &Stay::offset),
                plan.arena_bytes);
  check_timing(problem, plan);
}

}  // namespace heddle::memory
