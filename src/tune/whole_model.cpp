#include "tune/whole_model.h"

#include <algorithm>
#include <deque>

#include "runtime/trials/samples.h"
#include "runtime/trials/statistics.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/progress.h"

namespace heddle::tuning {
namespace {

namespace trials = runtime::trials;

/// By key. A kernel that is left out takes its default.
using LineUp = std::map<std::string, Choices>;

/// What the last act may take of the budget, in builds of the model and in turns to time them.
constexpr double share_for_finals = 0.2;
constexpr double share_for_a_contest = 0.02;
constexpr int64_t most_line_ups = 3;
constexpr int64_t most_weight_bytes = int64_t{3} << 30;
constexpr int64_t fewest_rounds = 5;
constexpr int64_t most_rounds = 300;
/// A model this quick may fit in the caches, from which the one before it has pushed it.
constexpr double quick_run_seconds = 0.02;
/// Each kernel has been checked closely. This catches what only shows among the others.
constexpr double tolerance = 0.05;

/// The model with one line-up of schedules.
struct Contestant {
  Module module;
  std::vector<KernelReport> launches;  ///< Each is labelled with its kernel's key.
  std::optional<Context> context;
  std::map<std::string, std::vector<double>> seconds;  ///< By key, for each round.
  std::vector<double> totals;
};

class ModelTuner {
 public:
  ModelTuner(const Model& model, Settings settings) : model_(model), session_(std::move(settings)) {}

  TuningReport tune() {
    survey();
    const int64_t builds = builds_for_finals();
    const double seconds_to_spare = static_cast<double>(builds) * seconds_per_build();
    if (session_.seconds_left() <= seconds_to_spare) {
      session_.warn(fmt::format("the budget leaves no time to search: compiling the model takes {:.1f} s",
                                build_seconds_));
    }
    session_.search(seconds_to_spare);
    if (builds > 0) hold_finals(builds);

    TuningReport report = session_.finish();
    if (verdict_) {
      report.default_seconds = trials::median(default_->totals);
      report.tuned_seconds = report.default_seconds * verdict_->ratio;
      report.speedup = 1 / verdict_->ratio;
    }
    return report;
  }

  const std::vector<std::string>& warnings() const { return session_.warnings(); }

 private:
  Contestant build(const Scheduler& scheduler) {
    std::optional<Module> module;
    run_task("compiling", [&] { module = model_.build(scheduler); });
    return {*module, module->report().kernels};
  }

  Contestant build(const LineUp& line_up) {
    session_.check_in("compiling the whole model");
    return build([&](const Task& task) {
      const std::string key = key_of(task);
      return std::pair(task.with(line_up.contains(key) ? line_up.at(key) : Choices()), key);
    });
  }

  /// Finds the kernels, and where the time goes.
  void survey() {
    session_.check_in("compiling the whole model");
    const Clock::time_point start = Clock::now();
    std::map<std::string, Task> tasks;
    default_ = build([&](const Task& task) {
      const std::string key = key_of(task);
      tasks.try_emplace(key, task);
      return std::pair(task.with({}), key);
    });
    build_seconds_ = seconds_since(start);

    std::map<std::string, std::string> first_symbols;  // A GPU may run a kernel as several launches.
    for (const KernelReport& launch : default_->launches) {
      if (!tasks.contains(launch.schedule)) continue;
      Kernel& kernel = session_.add(tasks.at(launch.schedule), launch.schedule);
      if (!first_symbols.try_emplace(kernel.key, launch.name).second) {
        kernel.launches += !target().is_gpu() || launch.name == first_symbols.at(kernel.key) ? 1 : 0;
      } else {
        kernel.name = launch.name;
        kernel.nodes = launch.nodes;
      }
    }
    if (session_.settings().bundle.empty() && !session_.settings().venue.is_emulated()) profile();
    if (inputs_ == nullptr) default_.reset();
  }

  void profile() {
    std::string problem;
    for (const Arrays& inputs : model_.samples) {
      try {
        inputs_ = &inputs;
        expected_ = start_running(*default_);
        break;
      } catch (const Error& error) {
        inputs_ = nullptr;
        problem = error.what();
      }
    }
    if (inputs_ == nullptr) {
      if (model_.has_users_inputs && default_->module.report().sharding.ranks == 1) fail("{}", problem);
      session_.warn("the kernels are timed only on their own, as the whole model does not run here: " +
                    problem);
      return;
    }
    const Clock::time_point start = Clock::now();
    take_turn(*default_);
    run_seconds_ = seconds_since(start);
    time_in_turns({&*default_}, 0.005 * session_.settings().budget_seconds, 2);
    for (Kernel& kernel : session_.kernels()) kernel.cost = trials::median(default_->seconds[kernel.key]);
  }

  Arrays start_running(Contestant& contestant) const {
    const trials::Venue& venue = session_.settings().venue;
    contestant.context = contestant.module.context({venue.device, venue.threads});
    return contestant.context->run(*inputs_);
  }

  /// Nothing unless its outputs are the default's.
  std::optional<Contestant> enter(const LineUp& line_up) {
    Contestant contestant = build(line_up);
    for (const auto& [name, output] : start_running(contestant)) {
      if (!is_float(output.dtype()) || trials::agrees(output, expected_.at(name), tolerance)) continue;
      session_.warn(
          fmt::format("some candidates are dropped, as together they change the output \"{}\"", name));
      return std::nullopt;
    }
    return contestant;
  }

  void take_turn(Contestant& contestant) const {
    std::vector<KernelTime> times;
    for (int run = run_seconds_ < quick_run_seconds ? 2 : 1; run > 0; --run) {
      contestant.context->reset();
      times = contestant.context->profile(*inputs_);
    }
    std::map<std::string, double> seconds;
    for (size_t i = 0; i < times.size(); ++i) seconds[contestant.launches.at(i).schedule] += times[i].seconds;
    contestant.totals.push_back(0);
    for (const auto& [key, sum] : seconds) {
      contestant.seconds[key].push_back(sum);
      contestant.totals.back() += sum;
    }
  }

  void time_in_turns(std::vector<Contestant*> contestants, double seconds, int64_t fewest) {
    for (Contestant* contestant : contestants) {
      contestant->seconds.clear();
      contestant->totals.clear();
    }
    const Clock::time_point start = Clock::now();
    for (int64_t round = 0; round < fewest || (round < most_rounds && seconds_since(start) < seconds);
         ++round) {
      for (Contestant* contestant : contestants) {
        session_.check_in("timing the whole model");
        take_turn(*contestant);
      }
      std::ranges::reverse(contestants);
    }
  }

  /// With its share of the turns that follow.
  double seconds_per_build() const {
    const double budget = session_.settings().budget_seconds;
    return 1.1 * build_seconds_ +
           std::max(share_for_a_contest * budget, (2 * fewest_rounds + 2) * run_seconds_);
  }

  int64_t builds_for_finals() const {
    if (!default_) return 0;
    const auto affordable = static_cast<int64_t>(
        std::min(share_for_finals * session_.settings().budget_seconds / seconds_per_build(), 1e3));
    const int64_t fitting = most_weight_bytes / (default_->module.report().memory.weight_bytes + 1);
    return std::clamp<int64_t>(std::min(affordable, fitting), 1, most_line_ups + 1);
  }

  /// The champion, the record that it replaced, and others that this session has seen to be right.
  static std::vector<Choices> finalists_of(const Kernel& kernel) {
    std::vector<Choices> finalists;
    for (const Choices& choices : {kernel.champion, kernel.inherited}) {
      if (!choices.empty()) push_unique(finalists, choices);
    }
    for (const Choices& choices : kernel.search.leaders()) {
      if (kernel.built.contains(choices)) push_unique(finalists, choices);
    }
    return finalists;
  }

  /// A kernel's neighbours decide which caches hold its operands, so the best on its own may not be the best
  /// among them. Each line-up tries one finalist of every kernel at once.
  void pick_among_finalists(size_t count) {
    std::vector<LineUp> line_ups(count);
    for (const Kernel& kernel : session_.kernels()) {
      const std::vector<Choices> finalists = finalists_of(kernel);
      for (size_t i = 0; i < std::min(count, finalists.size()); ++i) line_ups[i][kernel.key] = finalists[i];
    }
    std::deque<std::pair<LineUp, Contestant>> entered;
    std::vector<Contestant*> contestants{&*default_};
    for (const LineUp& line_up : line_ups) {
      if (line_up.empty() || session_.seconds_left() < 2 * seconds_per_build() - contest_seconds()) break;
      if (auto contestant = enter(line_up))
        contestants.push_back(&entered.emplace_back(line_up, *std::move(contestant)).second);
    }
    if (entered.empty()) return;
    time_in_turns(contestants,
                  std::min(session_.seconds_left() - seconds_per_build(), 1.5 * count * contest_seconds()),
                  fewest_rounds);

    for (Kernel& kernel : session_.kernels()) {
      std::vector<Candidate> candidates;
      std::vector<Timing> timings;
      for (auto& [line_up, contestant] : entered) {
        if (!line_up.contains(kernel.key)) continue;
        candidates.push_back(kernel.search.make(line_up.at(kernel.key)).value());
        timings.push_back(trials::compare(contestant.seconds[kernel.key], default_->seconds[kernel.key]));
      }
      if (!candidates.empty()) crown_best(kernel, candidates, timings);
    }
  }

  void crown_best(Kernel& kernel, const std::vector<Candidate>& candidates,
                  const std::vector<Timing>& timings) {
    session_.note(kernel, candidates, timings);
    std::optional<size_t> best;
    double least = 1;
    for (size_t i = 0; i < candidates.size(); ++i) {
      // What has won before has the benefit of the doubt.
      const bool has_won =
          candidates[i].choices == kernel.champion || candidates[i].choices == kernel.inherited;
      const double score = timings[i].ratio + (has_won ? 0 : std::max(timings[i].error, 0.003));
      if (score >= least) continue;
      least = score;
      best = i;
    }
    session_.crown(kernel, best ? candidates[*best].choices : Choices(), best ? timings[*best].ratio : 1);
  }

  /// The champions stay only if together they beat the default.
  void put_champions_to_the_test() {
    LineUp champions;
    for (const Kernel& kernel : session_.kernels()) {
      if (!kernel.champion.empty()) champions[kernel.key] = kernel.champion;
    }
    verdict_ = Timing();
    if (champions.empty()) return;
    const bool are_new = std::ranges::any_of(
        session_.kernels(), [](const Kernel& kernel) { return kernel.champion != kernel.inherited; });
    if (!are_new && session_.seconds_left() < seconds_per_build() - contest_seconds())
      return verdict_.reset();

    std::optional<Contestant> tuned = enter(champions);
    Timing timing{trials::Outcome::wrong};
    if (tuned) {
      time_in_turns({&*default_, &*tuned},
                    std::min(session_.seconds_left() - 2 * run_seconds_, 2 * contest_seconds()),
                    fewest_rounds);
      timing = trials::compare(tuned->totals, default_->totals);
      if (timing.ratio <= 1) {
        verdict_ = timing;
        return;
      }
    }
    // An earlier session's records have passed this test, and noise is no reason to lose them.
    const bool is_clear = !tuned || timing.ratio - 2 * timing.error > 1;
    if (!is_clear) verdict_.reset();
    report_milestone("the whole model is no faster with the winners, so they are dropped");
    fall_back(is_clear);
  }

  void fall_back(bool to_defaults) {
    for (Kernel& kernel : session_.kernels()) {
      const Choices choices = to_defaults ? Choices() : kernel.inherited;
      if (choices != kernel.champion) session_.crown(kernel, choices, kernel.search.ratio_of(choices));
    }
  }

  void hold_finals(int64_t builds) try {
    if (builds > 1) pick_among_finalists(builds - 1);
    put_champions_to_the_test();
  } catch (const Error& error) {
    verdict_.reset();
    fall_back(false);
    session_.warn(
        fmt::format("the winners are dropped, as the whole model fails with them: {}", error.what()));
  }

  double contest_seconds() const { return seconds_per_build() - 1.1 * build_seconds_; }
  const Target& target() const { return session_.settings().target; }

  const Model& model_;
  Session session_;
  std::optional<Contestant> default_;
  const Arrays* inputs_ = nullptr;  ///< Null unless the model runs.
  Arrays expected_;
  double build_seconds_ = 0;
  double run_seconds_ = 0;  ///< Of a turn.
  std::optional<Timing> verdict_;
};

}  // namespace

TuningReport tune_model(const Model& model, Settings settings,
                        const std::function<void(const std::string&)>& warn) {
  ModelTuner tuner(model, std::move(settings));
  TuningReport report;
  run_task("tuning", [&] { report = tuner.tune(); });
  std::ranges::for_each(tuner.warnings(), warn);
  return report;
}

}  // namespace heddle::tuning
