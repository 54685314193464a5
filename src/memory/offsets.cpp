#include "memory/offsets.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "memory/bundles.h"
#include "memory/occupancy.h"
#include "memory/search.h"
#include "memory/squeezer.h"
#include "support/containers.h"

namespace heddle::memory {
namespace {

/// Buffers of higher priority are placed first.
using Priority = double (*)(const Lifetime&);

double steps_of(const Lifetime& buffer) {
  return static_cast<double>(buffer.end) - static_cast<double>(buffer.start);
}

/// No one order is best on every graph, and trying each is cheap.
constexpr std::array<Priority, 4> priorities{
    [](const Lifetime& buffer) { return static_cast<double>(buffer.size); },
    [](const Lifetime& buffer) { return static_cast<double>(buffer.size) * steps_of(buffer); },
    steps_of,
    [](const Lifetime& buffer) { return -static_cast<double>(buffer.start); },
};

/// Where thousands of buffers are live at once, an order is dear. No more are tried after this many steps.
constexpr int64_t most_heuristic_steps = 40'000'000;

struct Plan {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  int64_t heuristic_steps = 0;
};

bool needs_space(const Lifetime& buffer) { return buffer.size > 0 && buffer.start < buffer.end; }

/// The start of the tightest gap.
int64_t best_fit(std::span<const ByteRange> gaps) {
  return std::ranges::min(gaps, {}, [](const ByteRange& gap) { return gap.end - gap.begin; }).begin;
}

Plan place_greedily(std::span<const Lifetime> buffers, Priority priority) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-priority(buffers[i]), i); });

  Plan plan{.offsets = std::vector<int64_t>(buffers.size())};
  Occupancy occupancy(buffers);
  for (const size_t i : order) {
    plan.offsets[i] = best_fit(occupancy.gaps_for(buffers[i]));
    occupancy.take(buffers[i], plan.offsets[i]);
    plan.bytes = std::max(plan.bytes, plan.offsets[i] + buffers[i].size);
  }
  plan.heuristic_steps = occupancy.steps();
  return plan;
}

/// `steps` are those that it has taken on another form of the problem.
Plan place_by_heuristic(std::span<const Lifetime> buffers, int64_t goal, int64_t steps = 0) {
  Plan best{.bytes = std::numeric_limits<int64_t>::max()};
  for (const Priority priority : priorities) {
    Plan plan = place_greedily(buffers, priority);
    steps += plan.heuristic_steps;
    if (plan.bytes < best.bytes) best = std::move(plan);
    if (best.bytes <= goal || steps >= most_heuristic_steps) break;
  }
  best.heuristic_steps = steps;
  return best;
}

/// 1, 1, 2, 1, 1, 2, 4...: Luby's lengths for restarts, which give short and long attempts equal time.
int64_t restart_length(uint64_t attempt) {
  while (!std::has_single_bit(attempt + 1)) attempt -= std::bit_floor(attempt) - 1;
  return static_cast<int64_t>(attempt + 1) / 2;
}

/// Both searches, on one form of a problem: the buffers as they are, or bundled.
class Solver {
 public:
  Solver(std::span<const Lifetime> buffers, std::span<const int64_t> offsets)
      : search_(buffers),
        squeezer_(buffers, offsets),
        count_(std::ssize(buffers)),
        least_(lower_bound_bytes(buffers)) {}

  int64_t steps() const { return search_.steps() + squeezer_.steps(); }
  /// No plan of this form is lower.
  int64_t least() const { return least_; }

  /// Gives the search that has had less a short turn at beating `best`, of at most `effort`.
  std::optional<std::vector<int64_t>> take_turn(int64_t best, int64_t goal, Effort effort) {
    goal = std::max(goal, least_);
    if (search_.steps() <= squeezer_.steps()) {
      effort.steps = search_.steps() + effort.steps;
      return backtrack(best, goal, effort);
    }
    effort.steps = squeezer_.steps() + std::min(effort.steps, search_.steps() - squeezer_.steps());
    return squeezer_.squeeze(std::max(goal, best - 1 - best / squeezes_per_height), effort);
  }

 private:
  static constexpr int64_t squeezes_per_height = 256;
  static constexpr int64_t choices_per_buffer = 8;
  static constexpr uint64_t attempts_per_length = 20;  ///< One for each way in which `Search` orders choices.

  /// A tight height prunes so much more that it can be easier to meet than a loose one, so aims take turns.
  std::optional<std::vector<int64_t>> backtrack(int64_t best, int64_t goal, const Effort& effort) {
    const int64_t part_way = std::max(goal, best - 1 - ((best - goal) >> (1 + attempts_ / 3 % 3)));
    const std::array aims{goal, part_way, goal > least_ ? least_ : part_way};
    const int64_t height = aims[attempts_ % aims.size()];
    const int64_t choices =
        restart_length(attempts_++ / attempts_per_length + 1) * choices_per_buffer * count_;
    const Search::Outcome outcome = search_.attempt(height, choices, effort);
    if (outcome == Search::Outcome::impossible) least_ = height + 1;
    return outcome == Search::Outcome::found ? std::optional(search_.offsets()) : std::nullopt;
  }

  Search search_;
  Squeezer squeezer_;
  int64_t count_;
  int64_t least_;
  uint64_t attempts_ = 0;
};

/// Bundled buffers are far easier to plan, but their best plan may not be the best, so the two forms share
/// the effort. If `only_goal`, it ends as soon as that is out of reach.
void improve(Plan& best, std::span<const Lifetime> buffers, int64_t goal, bool only_goal,
             const Effort& effort) {
  const auto offer = [&](std::vector<int64_t> offsets) {
    if (const int64_t bytes = height_of(buffers, offsets); bytes < best.bytes)
      best = {std::move(offsets), bytes};
  };
  const auto has_hope = [&](const Solver& solver) {
    return solver.least() <= (only_goal ? goal : best.bytes - 1);
  };

  const Bundles bundles(buffers);
  const bool are_fewer = bundles.lifetimes().size() < buffers.size();
  const Plan first = place_by_heuristic(bundles.lifetimes(), goal, best.heuristic_steps);
  offer(bundles.unbundle(first.offsets));
  Solver bundled(bundles.lifetimes(), first.offsets);
  Solver plain(buffers, best.offsets);
  while (best.bytes > goal && has_hope(plain) && !effort.is_spent(plain.steps() + bundled.steps())) {
    const Effort left{effort.steps - plain.steps() - bundled.steps(), effort.deadline};
    if (are_fewer && has_hope(bundled) && bundled.steps() <= plain.steps()) {
      if (const auto offsets = bundled.take_turn(best.bytes, goal, left)) offer(bundles.unbundle(*offsets));
    } else if (auto offsets = plain.take_turn(best.bytes, goal, left)) {
      offer(std::move(*offsets));
    }
  }
}

/// The buffers that need space, in runs that share no step with each other.
std::vector<std::vector<size_t>> independent_runs(std::span<const Lifetime> buffers) {
  std::vector<size_t> order;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (needs_space(buffers[i])) order.push_back(i);
  }
  std::ranges::stable_sort(order, {}, [&](size_t i) { return buffers[i].start; });
  std::vector<std::vector<size_t>> runs;
  int64_t reach = INT64_MIN;
  for (const size_t i : order) {
    if (buffers[i].start >= reach) runs.emplace_back();
    runs.back().push_back(i);
    reach = std::max(reach, buffers[i].end);
  }
  return runs;
}

/// One of `ways` equal shares of what is left.
Effort share_of(const Effort& effort, int64_t steps, int64_t ways) {
  const auto now = std::chrono::steady_clock::now();
  return {steps, effort.deadline ? std::optional(now + (*effort.deadline - now) / ways) : std::nullopt};
}

}  // namespace

std::vector<int64_t> plan_offsets(std::span<const Lifetime> buffers, std::optional<int64_t> capacity,
                                  const Effort& effort) {
  const int64_t goal = std::max(lower_bound_bytes(buffers), capacity.value_or(0));
  const std::vector<std::vector<size_t>> runs = independent_runs(buffers);
  const auto parts = map_to_vector(runs, [&](const std::vector<size_t>& run) {
    return map_to_vector(run, [&](size_t i) { return buffers[i]; });
  });
  std::vector<Plan> plans =
      map_to_vector(parts, [&](const std::vector<Lifetime>& part) { return place_by_heuristic(part, goal); });
  int64_t unsolved = std::ranges::count_if(plans, [&](const Plan& plan) { return plan.bytes > goal; });
  const int64_t steps_each = effort.steps / std::max<int64_t>(unsolved, 1);

  std::vector<int64_t> offsets(buffers.size());
  int64_t height = goal;
  for (size_t run = 0; run < runs.size(); ++run) {
    Plan& plan = plans[run];
    // A capacity is missed if any run misses it, so each may take all the time.
    if (plan.bytes > goal)
      improve(plan, parts[run], height, capacity.has_value(),
              share_of(effort, steps_each, capacity ? 1 : unsolved--));
    height = std::max(height, plan.bytes);
    for (size_t i = 0; i < runs[run].size(); ++i) offsets[runs[run][i]] = plan.offsets[i];
  }
  return offsets;
}

int64_t height_of(std::span<const Lifetime> buffers, std::span<const int64_t> offsets) {
  int64_t height = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (needs_space(buffers[i])) height = std::max(height, offsets[i] + buffers[i].size);
  }
  return height;
}

int64_t lower_bound_bytes(std::span<const Lifetime> buffers) {
  std::vector<std::pair<int64_t, int64_t>> changes;
  for (const Lifetime& buffer : buffers) {
    if (!needs_space(buffer)) continue;
    changes.emplace_back(buffer.start, buffer.size);
    changes.emplace_back(buffer.end, -buffer.size);
  }
  std::ranges::sort(changes);  // Within a step, the frees come first.
  int64_t live = 0;
  int64_t peak = 0;
  for (const auto& [step, change] : changes) {
    live += change;
    peak = std::max(peak, live);
  }
  return peak;
}

}  // namespace heddle::memory
