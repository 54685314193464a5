#include "tune/whole_model.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "runtime/trials/samples.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/progress.h"
#include "tune/contest.h"

namespace heddle::tuning {
namespace {

/// By key. A kernel that is left out takes its default.
using LineUp = std::map<std::string, Choices>;

// Shares of the budget: for all the finals' builds of the model and turns to time them, and for one's turns.
constexpr double share_for_finals = 0.2;
constexpr double share_for_turns = 0.02;
constexpr int64_t most_line_ups = 3;
/// Of all the builds that are alive at once.
constexpr int64_t most_weight_bytes = int64_t{3} << 30;
constexpr int64_t fewest_rounds = 5;
constexpr int64_t most_rounds = 300;
/// Each kernel has been checked closely. This catches what only shows among the others.
constexpr double tolerance = 0.05;
/// How far a kernel's gain on its own tends to be from its gain in the model.
constexpr double error_of_isolation = 0.015;

class ModelTuner {
 public:
  ModelTuner(const Model& model, Settings settings, const Warn& warn)
      : model_(model), session_(std::move(settings), warn) {}

  TuningReport tune() {
    survey();
    const int64_t builds = builds_for_finals();
    const double seconds_to_spare = static_cast<double>(builds) * (build_seconds_ + turns_seconds());
    if (session_.seconds_left() <= seconds_to_spare)
      session_.warn(
          fmt::format("the budget leaves no time to search: compiling takes {:.1f} s", build_seconds_));
    session_.search(seconds_to_spare);
    if (builds > 0) hold_finals(builds);

    TuningReport report = session_.finish();
    if (verdict_) {
      report.default_seconds = default_->seconds();
      report.tuned_seconds = report.default_seconds * *verdict_;
      report.speedup = 1 / *verdict_;
    }
    return report;
  }

 private:
  Contestant build(const LineUp& line_up, std::map<std::string, Task>* tasks = nullptr) {
    session_.check_in("compiling the whole model");
    std::optional<Module> module;
    run_task("compiling", [&] {
      module = model_.build([&](const Task& task) {
        const std::string key = key_of(task);
        if (tasks != nullptr) tasks->try_emplace(key, task);
        return std::pair(task.with(line_up.contains(key) ? line_up.at(key) : Choices()), key);
      });
    });
    return Contestant(*std::move(module));
  }

  /// Finds the kernels, and where the time goes.
  void survey() {
    const Clock::time_point start = Clock::now();
    std::map<std::string, Task> tasks;
    default_ = build({}, &tasks);
    build_seconds_ = 1.1 * seconds_since(start);

    std::set<std::string> seen;
    for (const KernelReport& launch : default_->report().kernels) {
      if (!tasks.contains(launch.schedule)) continue;
      Kernel& kernel = session_.add(tasks.at(launch.schedule), launch.schedule);
      if (seen.insert(kernel.key).second) {
        kernel.name = launch.name;
        kernel.nodes = launch.nodes;
      } else if (!settings().target.is_gpu() || launch.name == kernel.name) {
        ++kernel.launches;  // On a GPU, others are later steps of the same use.
      }
    }
    if (!settings().bundle.empty() || settings().venue.is_emulated() || !find_inputs())
      return default_.reset();

    const Clock::time_point first_turn = Clock::now();
    time_in_turns({&*default_}, 0.005 * settings().budget_seconds, 3);
    turn_seconds_ = std::min(seconds_since(first_turn) / 3, 2.5 * default_->seconds() + 1e-3);
    for (Kernel& kernel : session_.kernels()) kernel.cost = default_->seconds(kernel.key);
  }

  bool find_inputs() {
    std::string problem = "it loops until its data says so, and needs real inputs";
    for (const Arrays& inputs : model_.samples) {
      try {
        expected_ = default_->start(settings().venue, inputs);
        inputs_ = &inputs;
        return true;
      } catch (const Error& error) {
        problem = error.what();
      }
    }
    if (model_.has_users_inputs && default_->report().sharding.ranks == 1) fail("{}", problem);
    session_.warn("the kernels are timed only on their own, as the whole model does not run here: " +
                  problem);
    return false;
  }

  /// Nothing unless its outputs are the default's.
  std::optional<Contestant> enter(const LineUp& line_up) {
    Contestant contestant = build(line_up);
    for (const auto& [name, output] : contestant.start(settings().venue, *inputs_)) {
      if (!is_float(output.dtype()) || runtime::trials::agrees(output, expected_.at(name), tolerance))
        continue;
      session_.warn(
          fmt::format("some candidates are dropped, as together they change the output \"{}\"", name));
      return std::nullopt;
    }
    return contestant;
  }

  void time_in_turns(std::vector<Contestant*> contestants, double seconds, int64_t fewest = fewest_rounds) {
    for (Contestant* contestant : contestants) contestant->forget_times();
    const Clock::time_point start = Clock::now();
    const double last_start = seconds - turn_seconds_ * static_cast<double>(contestants.size());
    for (int64_t round = 0; round < fewest || (round < most_rounds && seconds_since(start) < last_start);
         ++round) {
      for (Contestant* contestant : contestants) {
        session_.check_in("timing the whole model");
        contestant->take_turn();
      }
      std::ranges::reverse(contestants);
    }
  }

  /// What is set aside to time each build of the finals.
  double turns_seconds() const {
    return std::max(share_for_turns * settings().budget_seconds, (2 * fewest_rounds + 2) * turn_seconds_);
  }

  int64_t builds_for_finals() const {
    if (!default_) return 0;
    const double affordable =
        share_for_finals * settings().budget_seconds / (build_seconds_ + turns_seconds());
    const int64_t fitting = most_weight_bytes / (default_->report().memory.weight_bytes + 1);
    return std::clamp<int64_t>(std::min(static_cast<int64_t>(affordable), fitting), 1, most_line_ups + 1);
  }

  void hold_finals(int64_t builds) try {
    if (builds > 1) pick_among_finalists(builds - 1);
    put_champions_to_the_test();
  } catch (const Error& error) {
    fall_back(/*to_defaults=*/false);
    session_.warn(
        fmt::format("the winners are dropped, as the whole model fails with them: {}", error.what()));
  }

  /// The champion, the record that it replaced, and others that the search has seen to be right.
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
    const auto seconds_to_use = [&] { return session_.seconds_left() - build_seconds_ - turns_seconds(); };
    std::deque<std::pair<LineUp, Contestant>> entered;
    std::vector<Contestant*> contestants{&*default_};
    for (const LineUp& line_up : line_ups) {
      if (line_up.empty() || seconds_to_use() < build_seconds_ + turns_seconds() / 2) break;
      if (auto contestant = enter(line_up))
        contestants.push_back(&entered.emplace_back(line_up, *std::move(contestant)).second);
    }
    if (entered.empty()) return;
    time_in_turns(contestants, std::min(seconds_to_use(), static_cast<double>(count) * turns_seconds()));

    for (Kernel& kernel : session_.kernels()) {
      std::map<Choices, Timing> scores;
      for (const auto& [line_up, contestant] : entered) {
        if (line_up.contains(kernel.key))
          scores[line_up.at(kernel.key)] = score(kernel, line_up.at(kernel.key), contestant);
      }
      // What has won before has the benefit of the doubt.
      const auto doubted = [&](const std::pair<const Choices, Timing>& each) {
        const bool has_won = each.first == kernel.champion || each.first == kernel.inherited;
        return each.second.ratio + (has_won ? 0 : each.second.error);
      };
      if (scores.empty()) continue;
      scores[{}] = {};
      const auto& [choices, timing] = *std::ranges::min_element(scores, {}, doubted);
      session_.crown(kernel, choices, timing.ratio);
    }
  }

  /// Weighs how a finalist did in the model against how it has done before, by their errors.
  Timing score(Kernel& kernel, const Choices& choices, const Contestant& contestant) {
    const Timing in_model = contestant.against(*default_, kernel.key, kernel.launches);
    const double before = kernel.search.ratio_of(choices);
    session_.note(kernel, {kernel.search.make(choices).value()}, {in_model});
    const double trust = std::pow(error_of_isolation / std::hypot(error_of_isolation, in_model.error), 2);
    return {.ratio = std::lerp(before, in_model.ratio, trust), .error = std::sqrt(trust) * in_model.error};
  }

  /// The champions stay only if together they beat the default.
  void put_champions_to_the_test() {
    LineUp champions;
    bool are_new = false;
    for (const Kernel& kernel : session_.kernels()) {
      if (!kernel.champion.empty()) champions[kernel.key] = kernel.champion;
      are_new |= kernel.champion != kernel.inherited;
    }
    if (champions.empty()) {
      verdict_ = 1;
      return;
    }
    if (!are_new && session_.seconds_left() < build_seconds_) return;
    std::optional<Contestant> tuned = enter(champions);
    if (!tuned) return fall_back(/*to_defaults=*/true);
    time_in_turns({&*default_, &*tuned}, std::min(session_.seconds_left(), 2 * turns_seconds()));

    // Every kernel counts, since one may pay for its neighbour's gain. One that clearly loses goes back.
    Timing whole;
    bool has_champions = false;
    for (Kernel& kernel : session_.kernels()) {
      const Timing timing = tuned->against(*default_, kernel.key, kernel.launches);
      if (!kernel.champion.empty()) {
        const Timing overall = score(kernel, kernel.champion, *tuned);
        const bool loses = overall.ratio > 1 || timing.ratio - 2 * timing.error > 1;
        session_.crown(kernel, loses ? Choices() : kernel.champion, loses ? 1 : overall.ratio);
        if (loses) continue;
        has_champions = true;
      }
      const double share = default_->seconds(kernel.key) / std::max(default_->seconds(), 1e-9);
      whole.ratio += share * (timing.ratio - 1);
      whole.error += share * timing.error;
    }
    if (!has_champions || whole.ratio <= 1) {
      verdict_ = has_champions ? whole.ratio : 1;
      return;
    }
    report_milestone("the whole model is no faster with the winners, so they are dropped");
    // An earlier session's records have passed this test, and noise is no reason to lose them.
    fall_back(/*to_defaults=*/whole.ratio - 2 * whole.error > 1);
  }

  void fall_back(bool to_defaults) {
    verdict_ = 1;
    for (Kernel& kernel : session_.kernels()) {
      const Choices choices = to_defaults ? Choices() : kernel.inherited;
      if (choices != kernel.champion) session_.crown(kernel, choices, kernel.search.ratio_of(choices));
      if (!choices.empty()) verdict_.reset();
    }
  }

  const Settings& settings() const { return session_.settings(); }

  const Model& model_;
  Session session_;
  std::optional<Contestant> default_;  ///< Only if the model runs.
  const Arrays* inputs_ = nullptr;
  Arrays expected_;
  double build_seconds_ = 0;  ///< With a margin.
  double turn_seconds_ = 0;
  std::optional<double> verdict_;  ///< The ratio of the records' time to the default's, in the whole model.
};

}  // namespace

TuningReport tune_model(const Model& model, Settings settings, const Warn& warn) {
  ModelTuner tuner(model, std::move(settings), warn);
  TuningReport report;
  run_task("tuning", [&] { report = tuner.tune(); });
  return report;
}

}  // namespace heddle::tuning
