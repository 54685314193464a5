#pragma once

#include <chrono>
#include <deque>
#include <random>
#include <set>

#include "codegen/scratch_folder.h"
#include "heddle/tuning.h"
#include "runtime/trials/bench.h"
#include "tune/search.h"
#include "tune/workshop.h"

namespace heddle::tuning {

using Clock = std::chrono::steady_clock;
using runtime::trials::Timing;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

using Warn = std::function<void(const std::string&)>;

struct Settings {
  Target target;
  Compiler compile;
  std::filesystem::path database;  ///< If empty, nothing is kept.
  runtime::trials::Venue venue;
  std::filesystem::path bundle;  ///< If not empty, candidates go there, and none is run.
  double budget_seconds = 0;
  Clock::time_point start = Clock::now();
};

/// A distinct kernel, and how far a session has got with it.
struct Kernel {
  std::string key;
  Search search;
  std::string name;
  std::vector<std::string> nodes;
  int64_t launches = 1;
  /// Of all its launches with the default schedule: in seconds, or else in the same proportion.
  double cost = 0;

  std::optional<Record> stored;  ///< What the database held when it was last read.
  Choices inherited;             ///< Those of the record that it had at first.
  Choices champion;              ///< None until a candidate has beaten the default twice.
  double ratio = 1;              ///< The champion's.

  std::map<Choices, std::optional<Built>> built;
  std::set<Choices> challengers;  ///< That have had their second trial.
  double seconds_spent = 0;
  double seconds_per_step = 0;
  int64_t candidates = 0;
  int64_t failures = 0;
  bool is_finished = false;
};

/// Shares a budget of time among kernels, and keeps what it finds in the database as it goes.
class Session {
 public:
  Session(Settings settings, Warn warn);

  /// One with the same key as an earlier one is that one.
  Kernel& add(const Task& task, const std::string& key);
  std::deque<Kernel>& kernels() { return kernels_; }

  /// Tries candidates, or writes the bundle, until only `seconds_to_spare` are left.
  void search(double seconds_to_spare);
  /// Stores the trial, and learns from it.
  void note(Kernel& kernel, const std::vector<Candidate>& candidates, const std::vector<Timing>& timings);
  /// Makes those the choices in the kernel's record.
  void crown(Kernel& kernel, const Choices& choices, double ratio);
  /// Gives a record to each kernel that has none, unless it waits for a runner.
  TuningReport finish();

  const Settings& settings() const { return settings_; }
  double seconds_left() const { return settings_.budget_seconds - seconds_since(settings_.start); }
  /// Shows the progress, and throws if the user has had enough.
  void check_in(std::string_view stage);
  void warn(const std::string& warning) const { warn_(warning); }

 private:
  void resume();
  void skip_what_emulates_too_slowly();
  Kernel* next_kernel(double seconds);
  void step(Kernel& kernel);
  void challenge(Kernel& kernel);
  void write_bundle();
  std::vector<Candidate> propose(Kernel& kernel);
  void build(Kernel& kernel, const std::vector<Candidate>& candidates);
  std::vector<Timing> judge(Kernel& kernel, const std::vector<Candidate>& candidates,
                            const runtime::trials::Effort& effort);
  Record record_of(Kernel& kernel, Origin origin) const;
  void store(const std::vector<Record>& records);
  Origin origin() const { return is_estimating() ? Origin::estimated : Origin::measured; }
  bool is_estimating() const { return settings_.venue.is_emulated(); }
  double speedup() const;

  Settings settings_;
  Warn warn_;
  std::string target_;
  Database database_;
  codegen::ScratchFolder scratch_;
  Workshop workshop_;
  std::optional<runtime::trials::Bench> bench_;
  CostModel model_;
  std::mt19937 random_{std::random_device()()};

  std::deque<Kernel> kernels_;
  std::map<std::string, Kernel*> by_key_;
  int64_t cold_bytes_ = 0;
  int64_t resumed_ = 0;
  double seconds_of_last_line_ = 0;
};

/// Tunes one function. Its choices are those of the report's only kernel.
TuningReport tune_kernel(const Task& task, Settings settings, const Warn& warn);

}  // namespace heddle::tuning
