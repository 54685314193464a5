#pragma once

#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "tune/analytic_model.h"
#include "tune/cost_model.h"
#include "tune/task.h"

namespace heddle::tuning {

/// One schedule that a kernel's rule can make.
struct Candidate {
  Schedule schedule;
  Choices choices;
  Features features;
};

/// The schedules of one kernel: which have been tried, how they did, and which to try next.
class Search {
 public:
  Search(Task task, const Target& target, int workers);

  const Task& task() const { return task_; }
  const Candidate& baseline() const { return baseline_; }
  const Demands& default_demands() const { return default_demands_; }

  /// Nothing if the rule refuses the choices, or they change how an operand other than a constant is stored.
  /// The kernels that read a result are scheduled, and keyed, for the layout that it has by default.
  std::optional<Candidate> make(const Choices& choices);

  /// Up to `count` that are new: those that the model likes best among variations of the leaders and of
  /// `hints`, and now and then one that it does not.
  std::vector<Candidate> propose(size_t count, CostModel& model, const std::vector<Choices>& hints,
                                 std::mt19937& random);
  /// Whether the last call of `propose` found the space used up.
  bool is_exhausted() const { return is_exhausted_; }

  void observe(const Choices& choices, const runtime::trials::Timing& timing);
  size_t tried() const { return results_.size(); }
  /// Those that have never failed and may be faster than the default, the most promising first.
  std::vector<Choices> leaders() const;
  /// Over all its trials.
  double ratio_of(const Choices& choices) const;

 private:
  struct Result {
    double weighted_log_ratios = 0;
    double rounds = 0;
    bool has_failed = false;
  };

  Choices vary(const std::vector<Choices>& parents, std::mt19937& random);
  /// Adds it to the pool, unless it is known. Tells whether that took a run of the rule.
  bool consider(const Choices& choices);

  Task task_;
  const Target& target_;
  int workers_;
  Candidate baseline_;
  Demands default_demands_;

  std::map<Choices, Result> results_;
  std::map<Choices, std::vector<schedule::Parameter>> parameters_;  ///< They may depend on the choices.
  std::set<Choices> considered_;
  std::set<size_t> traces_;      ///< Hashes. Different choices often give the same steps.
  std::vector<Candidate> pool_;  ///< Made, but not yet proposed.
  bool is_exhausted_ = false;
};

}  // namespace heddle::tuning
