#include "tune/contest.h"

#include <cmath>
#include <numeric>

#include "runtime/trials/statistics.h"
#include "support/containers.h"

namespace heddle::tuning {
namespace {

/// A model this quick may fit in the caches, from which the one before it has pushed it.
constexpr double quick_run_seconds = 0.02;
/// Two builds of the same code differ by this much for each launch, with where its operands lie in memory.
constexpr double error_of_placement = 0.015;

}  // namespace

Arrays Contestant::start(const runtime::trials::Venue& venue, const Arrays& inputs) {
  inputs_ = &inputs;
  context_ = module_.context({venue.device, venue.threads});
  return context_->run(inputs);
}

void Contestant::take_turn() {
  std::vector<double> seconds;
  for (int run = is_quick_ ? 2 : 1; run > 0; --run) {
    context_->reset();
    seconds = map_to_vector(context_->profile(*inputs_), &KernelTime::seconds);
  }
  is_quick_ = std::reduce(seconds.begin(), seconds.end()) < quick_run_seconds;
  rounds_.push_back(std::move(seconds));
}

double Contestant::seconds(const std::optional<std::string>& key) const {
  double total = 0;
  for (size_t launch = 0; launch < report_.kernels.size(); ++launch) {
    if (key && report_.kernels[launch].schedule != *key) continue;
    total +=
        runtime::trials::median(map_to_vector(rounds_, [&](const auto& round) { return round.at(launch); }));
  }
  return total;
}

std::vector<double> Contestant::seconds_of_each_use(const std::string& key, int64_t uses) const {
  std::vector<size_t> launches;
  for (size_t launch = 0; launch < report_.kernels.size(); ++launch) {
    if (report_.kernels[launch].schedule == key) launches.push_back(launch);
  }
  std::vector<double> seconds(rounds_.size() * uses);
  for (size_t round = 0; round < rounds_.size(); ++round) {
    for (size_t i = 0; i < launches.size(); ++i)
      seconds[round * uses + i * uses / launches.size()] += rounds_[round].at(launches[i]);
  }
  return seconds;
}

runtime::trials::Timing Contestant::against(const Contestant& by_default, const std::string& key,
                                            int64_t uses) const {
  runtime::trials::Timing timing =
      runtime::trials::compare(seconds_of_each_use(key, uses), by_default.seconds_of_each_use(key, uses));
  timing.error = std::hypot(timing.error, error_of_placement / std::sqrt(static_cast<double>(uses)));
  timing.rounds = std::ssize(rounds_);
  return timing;
}

}  // namespace heddle::tuning
