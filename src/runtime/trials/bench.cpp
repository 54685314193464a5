#include "runtime/trials/bench.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/trials/statistics.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::runtime::trials {
namespace {

constexpr double seconds_for_a_default = 600;
constexpr double least_limit_seconds = 1.5;
/// A candidate may take this many times as long as the default did to be set up and run.
constexpr double limit_factor = 8;

/// The machine's speed changes from one millisecond to the next, so a turn is as short as a clock allows.
constexpr double turn_seconds = 5e-5;
/// A run this long hardly notices what the entry before it left in the caches.
constexpr double long_run_seconds = 4e-4;
constexpr int64_t most_runs = 50;
constexpr int64_t most_rounds = 400;
constexpr int64_t rounds_before_dropping = 3;
constexpr double hopeless_ratio = 1.05;

int64_t how_many_fit(double seconds, double each, int64_t most) {
  return std::clamp<int64_t>(static_cast<int64_t>(seconds / std::max(each, 1e-7)), 1, most);
}

}  // namespace

std::string Venue::conditions() const {
  if (device == "cpu") return fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
  return is_emulated() ? device : "card";
}

Bench::Bench(Venue venue, std::filesystem::path folder, Tick tick)
    : venue_(std::move(venue)), folder_(std::move(folder)), tick_(std::move(tick)) {}

const Reply& Bench::prepare(Workload workload, Entry baseline) {
  if (worker_ && baseline.kernel == preparation_.entries[0].kernel) return default_reply_;
  preparation_ = {.entries = {std::move(baseline)},
                  .workload = std::move(workload),
                  .device = venue_.device,
                  .threads = venue_.threads};
  prepare_worker();
  return default_reply_;
}

void Bench::prepare_worker() {
  if (!worker_) worker_.emplace(venue_.worker, folder_, tick_);
  const auto start = std::chrono::steady_clock::now();
  const auto run_default = [&](const Request& request) {
    default_reply_ = send(request, seconds_for_a_default);
    if (default_reply_.outcome != Outcome::ok) throw NoBaseline(default_reply_.problem);
    default_seconds_ = median(default_reply_.seconds.at(0));
  };
  run_default(preparation_);
  if (!venue_.is_emulated())
    run_default(time_request(preparation_.entries, 3));  // A first run pays for its pages.
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  limit_seconds_ = std::max(least_limit_seconds, limit_factor * taken.count());
}

Reply Bench::send(const Request& request, double limit_seconds) try {
  Reply reply = worker_->ask(request, limit_seconds);
  if (reply.outcome != Outcome::ok) worker_.reset();  // It may have written anywhere.
  return reply;
} catch (...) {
  worker_.reset();
  throw;
}

Reply Bench::ask(const Request& request) {
  if (!worker_) prepare_worker();
  const auto runs =
      static_cast<double>(std::ssize(request.entries) * request.rounds * (request.warm_ups + request.runs));
  return send(request, limit_seconds_ + limit_factor * runs * default_seconds_);
}

Reply Bench::check(const Entry& entry) {
  if (!checked_.contains(entry.kernel))
    checked_.emplace(entry.kernel, ask({.kind = Request::Kind::check, .entries = {entry}}));
  return checked_.at(entry.kernel);
}

Request Bench::time_request(std::vector<Entry> entries, int64_t rounds) const {
  return {.kind = Request::Kind::time,
          .entries = std::move(entries),
          .rounds = rounds,
          .warm_ups = default_seconds_ > long_run_seconds ? 0 : 1,
          .runs = how_many_fit(turn_seconds, default_seconds_, most_runs)};
}

void Bench::time(const std::vector<Entry>& entries, std::vector<size_t>& running, int64_t rounds,
                 std::vector<std::vector<double>>& seconds, std::vector<Timing>& timings) {
  while (!running.empty() && rounds > 0) {
    const std::vector<Entry> rivals = map_to_vector(running, [&](size_t i) { return entries[i]; });
    const Reply reply = ask(time_request(concatenate(rivals, preparation_.entries), rounds));
    if (reply.outcome == Outcome::ok) {
      seconds.back() = concatenate(seconds.back(), reply.seconds.at(running.size()));
      for (size_t place = 0; place < running.size(); ++place) {
        const size_t i = running[place];
        seconds[i] = concatenate(seconds[i], reply.seconds[place]);
        timings[i] = compare(seconds[i], seconds.back());
      }
      return;
    }
    // One passed its check and failed later. If none fails again on its own, none is above suspicion.
    const auto fails_alone = [&](size_t i) {
      timings[i].outcome = ask(time_request({entries[i]}, rounds)).outcome;
      return timings[i].outcome != Outcome::ok;
    };
    if (std::erase_if(running, fails_alone) > 0) continue;
    for (const size_t i : std::exchange(running, {})) timings[i].outcome = reply.outcome;
  }
}

std::vector<Timing> Bench::race(const std::vector<Entry>& entries, const Effort& effort) {
  std::vector<Timing> timings(entries.size());
  std::vector<size_t> running;
  for (size_t i = 0; i < entries.size(); ++i) {
    timings[i].outcome = check(entries[i]).outcome;
    if (timings[i].outcome == Outcome::ok) running.push_back(i);
  }

  const Request turn = time_request({}, 1);
  const double seconds_of_a_turn = static_cast<double>(turn.warm_ups + turn.runs) * default_seconds_;
  const int64_t rounds =
      std::max(effort.fewest_rounds, how_many_fit(effort.seconds, seconds_of_a_turn, most_rounds));
  const int64_t first_rounds = std::max(rounds_before_dropping, rounds / 4);
  std::vector<std::vector<double>> seconds(entries.size() + 1);
  time(entries, running, first_rounds, seconds, timings);
  std::erase_if(running, [&](size_t i) { return timings[i].ratio - 2 * timings[i].error > hopeless_ratio; });
  time(entries, running, rounds - first_rounds, seconds, timings);
  if (!seconds.back().empty()) default_seconds_ = median(seconds.back());
  return timings;
}

}  // namespace heddle::runtime::trials
