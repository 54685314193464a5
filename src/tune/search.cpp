#include "tune/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/containers.h"
#include "support/progress.h"
#include "tir/printer.h"

namespace heddle::tuning {
namespace {

/// For each candidate that is proposed.
constexpr size_t rule_runs = 3;
constexpr size_t draws = 200;
constexpr size_t largest_pool = 48;
constexpr size_t most_parents = 4;
constexpr double share_at_random = 0.2;
/// Compiling takes time in proportion to the code, and cannot be cut short.
constexpr double most_code_growth = 8;

size_t hash_of(const Schedule& s) { return std::hash<std::string>()(to_text(s.trace())); }

size_t below(size_t limit, std::mt19937& random) { return random() % limit; }
bool by_chance(double probability, std::mt19937& random) {
  return std::bernoulli_distribution(probability)(random);
}

std::string layouts_that_others_see(const Schedule& s, const topi::Freedoms& freedoms) {
  std::string text;
  for (const tir::Buffer& buffer : concatenate(s.func().inputs, s.func().outputs)) {
    if (!contains(freedoms.constant_inputs, buffer.name()))
      text += to_text(s.layout_of(buffer.name())) + '\n';
  }
  return text;
}

}  // namespace

Search::Search(Task task, const Target& target, int workers)
    : task_(std::move(task)),
      target_(target),
      workers_(workers),
      baseline_{task_.with({})},
      default_demands_(demands_of(baseline_.schedule.func(), target, workers)) {
  baseline_.features = features_of(baseline_.schedule, default_demands_, default_demands_);
  parameters_[{}] = baseline_.schedule.parameters();
  considered_.emplace();
  traces_.insert(hash_of(baseline_.schedule));
  is_exhausted_ = std::ranges::all_of(baseline_.schedule.parameters(), [](const schedule::Parameter& each) {
    return each.candidates.size() == 1;
  });
}

std::optional<Candidate> Search::make(const Choices& choices) {
  if (choices.empty()) return baseline_;
  std::optional<Schedule> s;
  if (!survives([&] { s = task_.with(choices); })) return std::nullopt;
  if (layouts_that_others_see(*s, task_.freedoms) !=
      layouts_that_others_see(baseline_.schedule, task_.freedoms))
    return std::nullopt;
  const Demands demands = demands_of(s->func(), target_, workers_);
  if (demands.code_size > most_code_growth * (default_demands_.code_size + 64)) return std::nullopt;
  Choices taken = choices_in(*s);
  parameters_[taken] = s->parameters();
  Features features = features_of(*s, demands, default_demands_);
  return Candidate{*std::move(s), std::move(taken), std::move(features)};
}

bool Search::consider(const Choices& choices) {
  if (results_.contains(choices) || !considered_.insert(choices).second) return false;
  std::optional<Candidate> candidate = make(choices);
  if (candidate && traces_.insert(hash_of(candidate->schedule)).second &&
      !results_.contains(candidate->choices))
    pool_.push_back(*std::move(candidate));
  return true;
}

/// Mostly one change to a leader, since a default that is near the peak seldom survives more. Two leaders are
/// also crossed, as their gains may add up.
Choices Search::vary(const std::vector<Choices>& parents, std::mt19937& random) {
  const auto pick = [&] {
    return parents[std::min(below(parents.size(), random), below(parents.size(), random))];
  };
  Choices child = pick();
  if (parents.size() > 2 && by_chance(0.2, random)) {
    child.merge(pick());
    return child;
  }
  if (!parameters_.contains(child)) {
    make(child);
    parameters_.try_emplace(child, baseline_.schedule.parameters());
  }
  std::vector<schedule::Parameter> open = parameters_.at(child);
  std::erase_if(open, [](const schedule::Parameter& parameter) { return parameter.candidates.size() == 1; });
  std::ranges::shuffle(open, random);
  for (const schedule::Parameter& parameter : open) {
    const size_t count = parameter.candidates.size();
    const size_t present = index_of(parameter.candidates, parameter.value).value();
    const int64_t value = parameter.candidates[(present + 1 + below(count - 1, random)) % count];
    child[parameter.name] = value;
    if (value == parameter.default_value) child.erase(parameter.name);
    if (!by_chance(0.35, random)) break;
  }
  return child;
}

std::vector<Candidate> Search::propose(size_t count, CostModel& model, const std::vector<Choices>& hints,
                                       std::mt19937& random) {
  if (is_exhausted_) return {};
  std::erase_if(pool_, [&](const Candidate& each) { return results_.contains(each.choices); });
  std::vector<Choices> parents = leaders();
  parents.resize(std::min(parents.size(), most_parents));
  parents.emplace_back();

  size_t runs = 0;
  for (size_t draw = 0; draw < draws * count && runs < rule_runs * count; ++draw) {
    check_for_interruption();
    // Once the leaders' neighbours are used up, anything that was tried may be a parent.
    if (draw == draws * count / 2) {
      for (const auto& [choices, result] : results_) parents.push_back(choices);
    }
    const bool takes_hint = !hints.empty() && draw < count;
    runs += consider(takes_hint ? hints[below(hints.size(), random)] : vary(parents, random)) ? 1 : 0;
  }

  const std::vector<double> predictions = model.predict(map_to_vector(pool_, &Candidate::features));
  std::vector<size_t> order(pool_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return predictions[i]; });
  for (size_t i = 0; i < std::min(count, order.size()); ++i) {
    if (by_chance(share_at_random, random)) std::swap(order[i], order[i + below(order.size() - i, random)]);
  }

  std::vector<Candidate> proposed;
  std::vector<Candidate> rest;
  for (const size_t i : order) {
    if (rest.size() < largest_pool)
      (proposed.size() < count ? proposed : rest).push_back(std::move(pool_[i]));
  }
  pool_ = std::move(rest);
  is_exhausted_ = pool_.empty() && runs < rule_runs * count;
  return proposed;
}

void Search::observe(const Choices& choices, const runtime::trials::Timing& timing) {
  Result& result = results_[choices];
  result.has_failed |= timing.outcome != runtime::trials::Outcome::ok;
  result.weighted_log_ratios += static_cast<double>(timing.rounds) * std::log(timing.ratio);
  result.rounds += static_cast<double>(timing.rounds);
}

double Search::ratio_of(const Choices& choices) const {
  const auto found = results_.find(choices);
  if (found == results_.end() || found->second.rounds == 0) return 1;
  return std::exp(found->second.weighted_log_ratios / found->second.rounds);
}

std::vector<Choices> Search::leaders() const {
  std::vector<Choices> leaders;
  for (const auto& [choices, result] : results_) {
    if (!result.has_failed && !choices.empty() && ratio_of(choices) < 1) leaders.push_back(choices);
  }
  // The best of many short trials is partly luck.
  std::ranges::sort(leaders, {}, [&](const Choices& choices) {
    return ratio_of(choices) + 0.02 / std::sqrt(results_.at(choices).rounds);
  });
  return leaders;
}

}  // namespace heddle::tuning
