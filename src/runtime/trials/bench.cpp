#include "runtime/trials/bench.h"

#include <algorithm>
#include <chrono>

#include "runtime/trials/statistics.h"
#include "support/error.h"

namespace heddle::runtime::trials {
namespace {

constexpr double seconds_for_a_default = 600;
constexpr double least_limit_seconds = 1.5;
/// A candidate may take this many times as long as the default did to be set up and run.
constexpr double limit_factor = 8;

/// Short enough that the machine's speed holds from one entry's turn to the next.
constexpr double turn_seconds = 1e-3;
constexpr double warm_up_seconds = 3e-4;
/// A run this long does not notice what the entry before it left in the caches.
constexpr double long_run_seconds = 4e-3;
constexpr int64_t most_runs = 200;
constexpr int64_t rounds_before_dropping = 3;
constexpr double hopeless_ratio = 1.1;

int64_t runs_in(double seconds, double each) {
  return std::clamp<int64_t>(static_cast<int64_t>(seconds / std::max(each, 1e-7)), 1, most_runs);
}

}  // namespace

std::string Venue::conditions() const {
  if (device == "cpu") return fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
  return is_emulated() ? device : "card";
}

Bench::Bench(Venue venue, std::filesystem::path folder, Tick tick)
    : venue_(std::move(venue)), folder_(std::move(folder)), tick_(std::move(tick)) {}

const Reply& Bench::prepare(Workload workload, Entry baseline) {
  if (worker_ && baseline.kernel == preparation_.entry.kernel) return default_reply_;
  preparation_ = {.entry = std::move(baseline),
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
  };
  run_default(preparation_);
  if (!venue_.is_emulated())
    run_default(time_request(preparation_.entry));  // A first run pays for its pages.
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
  return send(request, limit_seconds_);
}

Reply Bench::check(const Entry& entry) {
  if (!checked_.contains(entry.kernel))
    checked_.emplace(entry.kernel, ask({.kind = Request::Kind::check, .entry = entry}));
  return checked_.at(entry.kernel);
}

Request Bench::time_request(const Entry& entry) const {
  const double each = default_seconds();
  return {.kind = Request::Kind::time,
          .entry = entry,
          .warm_ups = each > long_run_seconds ? 0 : runs_in(warm_up_seconds, each),
          .runs = runs_in(turn_seconds, each)};
}

std::vector<Timing> Bench::race(const std::vector<Entry>& entries, const Effort& effort) {
  const size_t baseline = entries.size();
  std::vector<Timing> timings(entries.size());
  std::vector<size_t> running{baseline};
  for (size_t i = 0; i < entries.size(); ++i) {
    timings[i].outcome = check(entries[i]).outcome;
    if (timings[i].outcome == Outcome::ok) running.push_back(i);
  }

  std::vector<std::vector<double>> seconds(entries.size() + 1);
  const int64_t rounds =
      std::max(effort.fewest_rounds, runs_in(effort.seconds, 2 * std::max(default_seconds(), turn_seconds)));
  for (int64_t round = 1; round <= rounds && running.size() > 1; ++round) {
    for (const size_t i : running) {
      const Reply reply = ask(time_request(i == baseline ? preparation_.entry : entries[i]));
      if (i == baseline && reply.outcome != Outcome::ok) throw NoBaseline(reply.problem);
      if (i != baseline) timings[i].outcome = reply.outcome;
      seconds[i].push_back(reply.seconds);
    }
    std::erase_if(running, [&](size_t i) {
      if (i == baseline) return false;
      if (timings[i].outcome != Outcome::ok) return true;
      timings[i] = compare(seconds[i], seconds[baseline]);
      return round >= rounds_before_dropping && timings[i].ratio - timings[i].error > hopeless_ratio;
    });
    // So that no entry always follows the same other.
    std::ranges::reverse(running);
    if (round % 2 == 0) std::ranges::rotate(running, running.begin() + 1);
  }
  if (!seconds[baseline].empty()) default_reply_.seconds = median(seconds[baseline]);
  return timings;
}

}  // namespace heddle::runtime::trials
