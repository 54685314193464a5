#include "memory/draft.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <utility>

#include "memory/offsets.h"
#include "support/containers.h"

namespace heddle::memory {
namespace {

/// Durations are only estimates, so a copy starts this many times its length ahead if there is room.
constexpr double preferred_overlap = 2;

/// The steps [start, end) between one use of a tensor and the next.
struct Gap {
  int64_t start = 0;
  int64_t end = 0;
  size_t tensor = 0;
  size_t use = 0;
};

/// Those of one kind of tensor, ordered by start.
std::vector<Gap> gaps_of(const Problem& problem, Tensor::Kind kind) {
  std::vector<Gap> gaps;
  for (size_t tensor = 0; tensor < problem.tensors.size(); ++tensor) {
    if (problem.tensors[tensor].kind != kind || problem.tensors[tensor].size == 0) continue;
    const std::vector<int64_t>& uses = problem.tensors[tensor].uses;
    for (size_t use = 0; use + 1 < uses.size(); ++use)
      gaps.push_back({uses[use] + 1, uses[use + 1], tensor, use});
  }
  std::ranges::stable_sort(gaps, {}, &Gap::start);
  return gaps;
}

}  // namespace

Draft::Draft(const Problem& problem, std::vector<bool> is_resident)
    : problem_(problem),
      plan_{.is_resident = std::move(is_resident), .ledger = std::vector<double>(problem.steps.size())},
      load_(problem.steps.size() + 1),
      times_{0} {
  for (const Moment& step : problem.steps) times_.push_back(times_.back() + step.seconds);
  for (size_t i = 0; i < problem.tensors.size(); ++i) {
    const Tensor& tensor = problem.tensors[i];
    is_held_.emplace_back(tensor.uses.size(), tensor.kind == Tensor::Kind::activation);
    if (plan_.is_resident[i]) plan_.resident_bytes += tensor.size;
  }
  list_stays();
  for (const Stay& stay : plan_.stays) {
    load_[stay.start] += size_of(stay);
    load_[stay.end] -= size_of(stay);
  }
  std::partial_sum(load_.begin(), load_.end(), load_.begin());
}

void Draft::list_stays() {
  plan_.stays.clear();
  for (int64_t tensor = 0; tensor < std::ssize(problem_.tensors); ++tensor) {
    if (plan_.is_resident[tensor]) continue;
    const auto& [kind, size, uses] = problem_.tensors[tensor];
    const bool is_activation = kind == Tensor::Kind::activation;
    for (size_t use = 0; use < uses.size(); ++use) {
      if (use == 0 || !is_held_[tensor][use - 1]) {
        Stay& stay =
            plan_.stays.emplace_back(Stay{.tensor = tensor, .start = uses[use], .first_use = uses[use]});
        if (use > 0 || !is_activation) {
          stay.arrival = Stay::Arrival::on_demand;
          stay.stall_seconds = cost_of(stay);
        }
      }
      Stay& stay = plan_.stays.back();
      stay.last_use = uses[use];
      stay.end = uses[use] + 1;
      stay.is_evicted = is_activation && use + 1 < uses.size();
    }
  }
  std::ranges::stable_sort(plan_.stays, {}, &Stay::first_use);
}

/// Wherever the load is too great, the tensor that lies idle for the most bytes times steps leaves.
void Draft::evict_activations(int64_t budget) {
  std::vector<Gap> gaps = gaps_of(problem_, Tensor::Kind::activation);
  // A tensor comes back at another offset, which a step that repeats or is skipped could not rely on.
  std::erase_if(gaps, [&](const Gap& gap) {
    return problem_.steps[gap.start - 1].is_nested || problem_.steps[gap.end].is_nested;
  });
  const auto is_worse = [&](const Gap& a, const Gap& b) {
    const auto worth = [&](const Gap& gap) {
      return std::pair(
          static_cast<double>(problem_.tensors[gap.tensor].size) * static_cast<double>(gap.end - gap.start),
          gap.tensor);
    };
    return worth(a) < worth(b);
  };
  std::priority_queue<Gap, std::vector<Gap>, decltype(is_worse)> open(is_worse);
  auto next = gaps.begin();
  for (int64_t step = 0; step < std::ssize(problem_.steps); ++step) {
    for (; next != gaps.end() && next->start <= step; ++next) open.push(*next);
    for (; load_[step] > budget && !open.empty(); open.pop()) {
      const Gap& gap = open.top();
      if (gap.end <= step) continue;
      is_held_[gap.tensor][gap.use] = false;
      add_load(gap.start, gap.end, -problem_.tensors[gap.tensor].size);
    }
  }
  list_stays();
}

void Draft::hold_weights_between_uses(int64_t budget) {
  std::vector<Gap> gaps = gaps_of(problem_, Tensor::Kind::weight);
  std::ranges::stable_sort(gaps, {}, [](const Gap& gap) { return gap.end - gap.start; });
  for (const Gap& gap : gaps) {
    const int64_t size = problem_.tensors[gap.tensor].size;
    const auto has_room = [&](int64_t load) { return load + size <= budget; };
    if (plan_.is_resident[gap.tensor] || problem_.steps[gap.end].block_start >= gap.start ||
        !std::all_of(load_.begin() + gap.start, load_.begin() + gap.end, has_room))
      continue;
    is_held_[gap.tensor][gap.use] = true;
    add_load(gap.start, gap.end, size);
  }
  list_stays();
}

bool Draft::may_prefetch(const Stay& stay) const {
  return stay.arrival == Stay::Arrival::on_demand && problem_.may_prefetch(problem_.tensors[stay.tensor]);
}

/// Working backwards, each copy makes way for those after it. A window does not: it stays close to its use.
std::vector<int64_t> Draft::wanted_starts() const {
  std::vector<int64_t> starts(plan_.stays.size());
  double next_begins = times_.back();
  for (size_t i = starts.size(); i-- > 0;) {
    const Stay& stay = plan_.stays[i];
    if (!may_prefetch(stay)) continue;
    const double needed = times_[stay.first_use];
    const double begins =
        (is_window(stay) ? needed : std::min(needed, next_begins)) - preferred_overlap * cost_of(stay);
    starts[i] = std::max(step_at(begins), problem_.steps[stay.first_use].block_start);
    next_begins = std::max(begins, times_[starts[i]]);
  }
  return starts;
}

/// The link takes copies in order of use. None holds space before the step in which the link comes free.
void Draft::prefetch(int64_t budget) {
  const std::vector<int64_t> wanted = wanted_starts();
  std::vector<int64_t> gone_at(problem_.tensors.size());
  int64_t latest_start = 0;
  double link_free = 0;
  for (size_t i = 0; i < plan_.stays.size(); ++i) {
    Stay& stay = plan_.stays[i];
    const int64_t earliest = std::max({wanted[i], latest_start, step_at(link_free), gone_at[stay.tensor]});
    gone_at[stay.tensor] = stay.end;
    if (!may_prefetch(stay)) continue;
    int64_t start = stay.first_use;
    while (start > earliest && load_[start - 1] + size_of(stay) <= budget) --start;
    const double begins = std::max(link_free, times_[start]);
    const double needed = times_[stay.first_use];
    if (begins >= needed) continue;  // The ledger has nothing for it.

    link_free = std::min(begins + cost_of(stay), needed);
    spend(begins, link_free);
    add_load(start, stay.start, size_of(stay));
    stay.arrival = Stay::Arrival::prefetched;
    stay.start = latest_start = start;
    stay.stall_seconds = std::max(begins + cost_of(stay) - needed, 0.0);
  }
}

void Draft::spend(double from, double to) {
  for (int64_t step = step_at(from); times_[step] < to; ++step)
    plan_.ledger[step] += std::min(to, times_[step + 1]) - std::max(from, times_[step]);
}

/// An evicted tensor keeps its space while its copy runs. That direction of the link has its own time.
void Draft::overlap_evictions(int64_t budget) {
  std::vector<int64_t> returns_at(plan_.stays.size());
  std::vector<int64_t> next_start(problem_.tensors.size());
  std::vector<size_t> evicted;
  for (size_t i = plan_.stays.size(); i-- > 0;) {
    returns_at[i] = std::exchange(next_start[plan_.stays[i].tensor], plan_.stays[i].start);
    if (plan_.stays[i].is_evicted) evicted.push_back(i);
  }
  std::ranges::stable_sort(evicted, {}, [&](size_t i) { return plan_.stays[i].last_use; });
  double link_free = 0;
  for (const size_t i : evicted) {
    Stay& stay = plan_.stays[i];
    const double finishes = std::max(link_free, times_[stay.end]) + cost_of(stay);
    for (; problem_.prefetches && times_[stay.end] < finishes && stay.end < returns_at[i] &&
           !problem_.steps[stay.end].is_nested && load_[stay.end] + size_of(stay) <= budget;
         ++stay.end)
      load_[stay.end] += size_of(stay);
    link_free = std::min(finishes, times_[stay.end]);
    plan_.stall_seconds += finishes - link_free;
  }
}

int64_t Draft::peak() const { return std::ranges::max(load_); }
int64_t Draft::fullest_step() const { return std::ranges::max_element(load_) - load_.begin(); }

TierPlan Draft::place(std::optional<int64_t> capacity) && {
  const std::vector<Lifetime> lifetimes = map_to_vector(
      plan_.stays, [&](const Stay& stay) { return Lifetime{stay.start, stay.end, size_of(stay)}; });
  const std::vector<int64_t> offsets = plan_offsets(lifetimes, capacity);
  for (size_t i = 0; i < offsets.size(); ++i) {
    plan_.stays[i].offset = offsets[i];
    plan_.stall_seconds += plan_.stays[i].stall_seconds;
  }
  plan_.arena_bytes = height_of(lifetimes, offsets);
  plan_.lower_bound_bytes = peak();
  return std::move(plan_);
}

/// The last step that has started by then, or the first.
int64_t Draft::step_at(double time) const {
  return std::max<int64_t>(std::ranges::upper_bound(times_, time) - times_.begin() - 1, 0);
}

void Draft::add_load(int64_t start, int64_t end, int64_t bytes) {
  for (int64_t step = start; step < end; ++step) load_[step] += bytes;
}

}  // namespace heddle::memory
