#include "tune/session.h"

#include <algorithm>
#include <cmath>

#include "runtime/trials/statistics.h"
#include "support/containers.h"
#include "support/cpu_count.h"
#include "support/error.h"
#include "support/progress.h"
#include "topi/rules/patterns.h"
#include "tune/records.h"

namespace heddle::tuning {

using runtime::trials::Outcome;

namespace {

/// The search's share of the budget ended while a worker was busy.
struct OutOfTime {};

/// An estimate is exact about what it counts and blind to the rest, so a small gain is not believed.
constexpr double error_of_an_estimate = 0.015;
/// Roughly, with all its checks on.
constexpr double emulated_flops_per_second = 1.5e8;

/// What a candidate of an earlier session counts for, so that short sessions reach the small kernels too.
constexpr double seconds_per_earlier_candidate = 0.1;

double flops_of(const Kernel& kernel) {
  return static_cast<double>(topi::count_flops(kernel.search.task().start.func()));
}

std::string describe_duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(std::max(seconds, 0.0)));
  return whole < 100 ? fmt::format("{} s", whole) : fmt::format("{} min {:02} s", whole / 60, whole % 60);
}

}  // namespace

Session::Session(Settings settings, Warn warn)
    : settings_(std::move(settings)),
      warn_(std::move(warn)),
      target_(key_of(settings_.target)),
      database_(settings_.database, Database::Access::write),
      workshop_(settings_.target, settings_.compile,
                settings_.bundle.empty() ? std::filesystem::path(scratch_.path_of("")) : settings_.bundle,
                is_estimating()) {
  if (const auto& advice = BoostedTrees::absence()) warn_(*advice);
}

Kernel& Session::add(const Task& task, const std::string& key) {
  if (by_key_.contains(key)) return *by_key_.at(key);
  const Target& target = settings_.target;
  const int workers = target.is_gpu() ? target.multiprocessors : settings_.venue.threads;
  Kernel& kernel = kernels_.emplace_back(Kernel{key, Search(task, target, workers), task.start.func().name});
  by_key_[key] = &kernel;
  return kernel;
}

void Session::resume() {
  std::vector<std::string> stale;
  for (const Record& record : database_.records()) {
    if (record.target != target_ || !by_key_.contains(record.kernel)) continue;
    Kernel& kernel = *by_key_.at(record.kernel);
    kernel.stored = record;
    const std::optional<Schedule> followed = follow(record, kernel.search.task());
    if (followed) kernel.stored->choices = choices_in(*followed);
    if (!followed || !kernel.search.make(kernel.stored->choices)) {
      kernel.stored->origin = Origin::unreadable;
      stale.push_back(kernel.name);
    } else if (record.origin >= origin()) {
      kernel.champion = kernel.inherited = kernel.stored->choices;
      kernel.ratio = record.ratio;
      kernel.is_finished = record.origin > origin();  // An estimate does not overrule a measurement.
    }
  }
  if (!stale.empty()) warn(fmt::format("skipped and replaced the stale records of {}", list_some(stale)));

  // A runner's threads are not known, so whatever was measured on this target will do.
  const auto is_comparable = [&](const Trial& trial) {
    return settings_.bundle.empty() ? trial.conditions == settings_.venue.conditions()
                                    : trial.conditions != "emulator";
  };
  std::map<std::string, std::string> baselines;
  for (const Kernel& kernel : kernels_)
    baselines[kernel.key] = outline_of(kernel.search.baseline().schedule.trace());
  for (const Trial& trial : database_.trials(target_)) {
    if (!is_comparable(trial)) continue;
    model_.learn(trial);
    if (by_key_.contains(trial.kernel) && trial.baseline == baselines.at(trial.kernel))
      by_key_.at(trial.kernel)->search.observe(trial.choices, trial.timing);
  }
  for (Kernel& kernel : kernels_) {
    resumed_ += static_cast<int64_t>(kernel.search.tried());
    kernel.seconds_spent = seconds_per_earlier_candidate * static_cast<double>(kernel.search.tried());
  }
  if (resumed_ > 0) report_milestone(fmt::format("resuming after {} candidates", resumed_));
}

void Session::skip_what_emulates_too_slowly() {
  std::vector<std::string> skipped;
  double longest = 0;
  for (Kernel& kernel : kernels_) {
    // The default and a first batch must fit.
    const double seconds = 3 * flops_of(kernel) / emulated_flops_per_second;
    if (kernel.is_finished || seconds <= settings_.budget_seconds) continue;
    kernel.is_finished = true;
    skipped.push_back(kernel.name);
    longest = std::max(longest, seconds);
  }
  if (skipped.empty()) return;
  warn(fmt::format("the budget is too short to emulate {}; give more than {}, or tune on a card",
                   list_some(skipped), describe_duration(longest)));
}

void Session::search(double seconds_to_spare) {
  resume();
  const bool is_profiled =
      std::ranges::any_of(kernels_, [](const Kernel& kernel) { return kernel.cost > 0; });
  for (Kernel& kernel : kernels_) {
    const auto launches = static_cast<double>(kernel.launches);
    if (!is_profiled) kernel.cost = launches * kernel.search.default_demands().cycles;
    cold_bytes_ += kernel.launches * weight_bytes_read(kernel.search.task());
    kernel.is_finished |= kernel.launches == 0 || kernel.search.is_exhausted();
  }
  if (is_estimating()) skip_what_emulates_too_slowly();
  if (!settings_.bundle.empty()) return write_bundle();

  std::string stage;
  bench_.emplace(settings_.venue, scratch_.path_of(""), [&] {
    check_in(stage);
    if (seconds_left() < seconds_to_spare) throw OutOfTime();
  });
  try {
    while (Kernel* kernel = next_kernel(seconds_left() - seconds_to_spare)) {
      check_in(stage = kernel->name);
      step(*kernel);
    }
  } catch (const OutOfTime&) {  // NOLINT(bugprone-empty-catch): the batch under way is given up.
  }
  bench_.reset();
}

/// Time goes to kernels in proportion to what they could give back: their cost, times how far they are from
/// the rate of the fastest.
Kernel* Session::next_kernel(double seconds) {
  constexpr double least_headroom = 0.3;
  constexpr double head_start_seconds = 0.1;
  const auto rate_of = [](const Kernel& kernel) {
    return kernel.cost > 0 ? flops_of(kernel) * static_cast<double>(kernel.launches) / kernel.cost : 0;
  };
  const std::vector<double> rates = map_to_vector(kernels_, rate_of);
  const double fastest = std::ranges::max(concatenate(rates, {1e-9}));
  Kernel* best = nullptr;
  double highest = -1;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    Kernel& kernel = kernels_[i];
    if (kernel.is_finished || kernel.seconds_per_step >= seconds) continue;
    const double headroom = std::max(1 - rates[i] / fastest, least_headroom);
    const double priority = kernel.cost * headroom / (kernel.seconds_spent + head_start_seconds);
    if (priority <= highest) continue;
    highest = priority;
    best = &kernel;
  }
  return best;
}

std::vector<Candidate> Session::propose(Kernel& kernel) {
  std::vector<Choices> hints;
  for (const Kernel& other : kernels_) {
    if (!other.champion.empty()) hints.push_back(other.champion);
  }
  // Enough to keep the compiler's threads busy, with the default among the first. The emulator has one
  // thread.
  const size_t batch = is_estimating() ? 2 : std::clamp(2 * available_cpus(), 4, 8);
  if (!kernel.built.empty()) return kernel.search.propose(batch, model_, hints, random_);
  std::vector<Candidate> first = kernel.search.propose(batch - 1, model_, hints, random_);

  // A record must run beside those that may replace it. In a session, a champion does so when challenged.
  const bool is_due = kernel.stored && kernel.stored->origin > Origin::untuned &&
                      !kernel.stored->choices.empty() &&
                      (kernel.champion.empty() || !settings_.bundle.empty());
  if (is_due && !contains(map_to_vector(first, &Candidate::choices), kernel.stored->choices))
    first.push_back(kernel.search.make(kernel.stored->choices).value());
  return first;
}

void Session::step(Kernel& kernel) {
  const Clock::time_point start = Clock::now();
  try {
    const std::vector<Candidate> candidates = propose(kernel);
    const std::vector<Timing> timings = judge(kernel, candidates, runtime::trials::screening);
    note(kernel, candidates, timings);
    kernel.candidates += std::ssize(candidates);
    kernel.failures +=
        std::ranges::count_if(timings, [](const Timing& each) { return each.outcome != Outcome::ok; });
    kernel.seconds_per_step = kernel.failures == 0 ? seconds_since(start) : kernel.seconds_per_step;
    challenge(kernel);
    if (!candidates.empty() && (!kernel.stored || kernel.stored->origin < origin()))
      store({record_of(kernel, origin())});
    kernel.is_finished = kernel.search.is_exhausted();
  } catch (const runtime::trials::NoBaseline& error) {
    warn(fmt::format("cannot tune {}, whose default schedule does not run on made-up data: {}", kernel.name,
                     error.what()));
    kernel.is_finished = true;
  }
  kernel.seconds_spent += seconds_since(start);
}

/// A new leader meets the champion and the default again, at greater length.
void Session::challenge(Kernel& kernel) {
  constexpr double least_lead = 0.005;
  const std::vector<Choices> leaders = kernel.search.leaders();
  const auto leader = std::ranges::find_if(leaders, [&](const Choices& each) {
    return each != kernel.champion && !kernel.challengers.contains(each);
  });
  if (leader == leaders.end() || kernel.search.ratio_of(*leader) + least_lead > kernel.ratio) return;
  kernel.challengers.insert(*leader);
  const std::optional<Candidate> challenger = kernel.search.make(*leader);
  if (!challenger) return;

  std::vector<Candidate> finalists{*challenger};
  if (!kernel.champion.empty()) finalists.push_back(kernel.search.make(kernel.champion).value());
  const std::vector<Timing> timings = judge(kernel, finalists, runtime::trials::confirming);
  if (!is_estimating()) note(kernel, finalists, timings);
  const bool champion_holds =
      finalists.size() > 1 && timings[1].outcome == Outcome::ok && timings[1].ratio < 1;
  if (is_clear_gain(timings[0]) && (!champion_holds || timings[0].ratio < timings[1].ratio)) {
    crown(kernel, challenger->choices, timings[0].ratio);
  } else if (finalists.size() > 1) {
    crown(kernel, champion_holds ? kernel.champion : Choices(), champion_holds ? timings[1].ratio : 1);
  }
}

void Session::build(Kernel& kernel, const std::vector<Candidate>& candidates) {
  std::vector<const Candidate*> wanted;
  if (!kernel.built.contains({})) wanted.push_back(&kernel.search.baseline());
  for (const Candidate& candidate : candidates) {
    if (!kernel.built.contains(candidate.choices)) wanted.push_back(&candidate);
  }
  std::vector<std::optional<Built>> built;
  run_task("compiling", [&] {
    built = workshop_.build(kernel.search.task(),
                            map_to_vector(wanted, [](const Candidate* each) { return &each->schedule; }));
  });
  for (size_t i = 0; i < wanted.size(); ++i) kernel.built[wanted[i]->choices] = std::move(built[i]);
  if (!kernel.built.at({})) throw runtime::trials::NoBaseline("it does not compile");
}

std::vector<Timing> Session::judge(Kernel& kernel, const std::vector<Candidate>& candidates,
                                   const runtime::trials::Effort& effort) {
  if (candidates.empty()) return {};
  build(kernel, candidates);
  const runtime::trials::Workload workload = workload_of(kernel.search.task(), cold_bytes_);
  const Built& baseline = *kernel.built.at({});
  const std::vector<KernelCounters> counters = bench_->prepare(workload, baseline.entry).counters;

  std::vector<const Built*> runners;
  for (const Candidate& candidate : candidates) {
    if (const std::optional<Built>& built = kernel.built.at(candidate.choices)) runners.push_back(&*built);
  }
  const auto estimate = [&](const Built* built) {
    const runtime::trials::Reply reply = bench_->check(built->entry);
    if (reply.outcome != Outcome::ok) return Timing{reply.outcome};
    const double ratio =
        estimate_cost(built->gpu_shape, workload.sizes[0], reply.counters, settings_.target) /
        estimate_cost(baseline.gpu_shape, workload.sizes[0], counters, settings_.target);
    return Timing{.ratio = ratio, .error = error_of_an_estimate, .rounds = 1};
  };
  const std::vector<Timing> results = is_estimating()
                                          ? map_to_vector(runners, estimate)
                                          : bench_->race(map_to_vector(runners, &Built::entry), effort);
  auto next = results.begin();
  return map_to_vector(candidates, [&](const Candidate& candidate) {
    return kernel.built.at(candidate.choices) ? *next++ : Timing{Outcome::failed};
  });
}

void Session::note(Kernel& kernel, const std::vector<Candidate>& candidates,
                   const std::vector<Timing>& timings) {
  const std::string baseline = outline_of(kernel.search.baseline().schedule.trace());
  std::vector<Trial> trials;
  for (size_t i = 0; i < candidates.size(); ++i) {
    trials.push_back({kernel.key, target_, settings_.venue.conditions(), baseline, candidates[i].choices,
                      candidates[i].features, timings[i]});
    kernel.search.observe(candidates[i].choices, timings[i]);
    if (timings[i].outcome != Outcome::ok && candidates[i].choices == kernel.inherited) kernel.inherited = {};
    model_.learn(trials.back());
  }
  database_.add(trials);
}

Record Session::record_of(Kernel& kernel, Origin origin) const {
  const Candidate champion = kernel.search.make(kernel.champion).value();
  return {kernel.key,  target_, kernel.name, origin, kernel.champion, to_text(champion.schedule.trace()),
          kernel.ratio};
}

/// What another session has stored meanwhile stays, unless it is worse.
void Session::store(const std::vector<Record>& records) {
  database_.keep(records, [&](const Record& present, const Record& record) {
    const std::optional<Record>& known = by_key_.at(record.kernel)->stored;
    return (known && known->choices == present.choices && known->trace == present.trace &&
            known->origin <= record.origin) ||
           record.beats(present);
  });
  for (const Record& record : records) by_key_.at(record.kernel)->stored = record;
}

void Session::crown(Kernel& kernel, const Choices& choices, double ratio) {
  kernel.champion = choices;
  kernel.ratio = ratio;
  store({record_of(kernel, origin())});
}

double Session::speedup() const {
  double before = 0;
  double after = 0;
  for (const Kernel& kernel : kernels_) {
    before += kernel.cost;
    after += kernel.cost * kernel.ratio;
  }
  return after > 0 ? before / after : 1;
}

void Session::check_in(std::string_view stage) {
  const double seconds = seconds_since(settings_.start);
  int64_t candidates = 0;
  for (const Kernel& kernel : kernels_) candidates += kernel.candidates;
  const std::string status =
      fmt::format("{} left, {:.1f}% faster so far, {} candidates: {}", describe_duration(seconds_left()),
                  100 * (speedup() - 1), candidates, stage);
  report_progress(status, seconds / settings_.budget_seconds);
  const double period = std::clamp(settings_.budget_seconds / 20, 1.0, 30.0);
  if (seconds_of_last_line_ > 0 && seconds < seconds_of_last_line_ + period) return;
  seconds_of_last_line_ = seconds;
  report_milestone(status);
}

TuningReport Session::finish() {
  std::vector<Record> records;
  double total = 0;
  for (Kernel& kernel : kernels_) {
    total += kernel.cost;
    if (!settings_.bundle.empty() && kernel.candidates > 0) continue;
    const Origin earned = kernel.search.tried() > 0 && settings_.bundle.empty() ? origin() : Origin::untuned;
    if (!kernel.stored || kernel.stored->origin < earned) records.push_back(record_of(kernel, earned));
  }
  store(records);

  TuningReport report{.target = settings_.target.name,
                      .device = settings_.bundle.empty() ? settings_.venue.device : "bundle",
                      .seconds = seconds_since(settings_.start),
                      .resumed = resumed_,
                      .speedup = speedup()};
  for (const Kernel& kernel : kernels_) {
    if (kernel.launches == 0) continue;
    report.kernels.push_back({kernel.name, kernel.nodes, kernel.launches, total > 0 ? kernel.cost / total : 0,
                              kernel.candidates, kernel.failures, 1 / kernel.ratio,
                              name_of(kernel.stored ? kernel.stored->origin : Origin::untuned),
                              kernel.champion});
  }
  std::ranges::stable_sort(report.kernels, std::greater(), &TunedKernel::share);
  return report;
}

TuningReport tune_kernel(const Task& task, Settings settings, const Warn& warn) {
  Session session(std::move(settings), warn);
  TuningReport report;
  run_task("tuning", [&] {
    session.add(task, key_of(task));
    session.search(0);
    report = session.finish();
  });
  return report;
}

}  // namespace heddle::tuning
