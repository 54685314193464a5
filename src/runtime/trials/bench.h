#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "heddle/error.h"
#include "runtime/trials/worker.h"

namespace heddle::runtime::trials {

/// A kernel's default schedule does not run on made-up data, so there is nothing to compare with.
class NoBaseline : public Error {
 public:
  using Error::Error;
};

/// Where candidates run.
struct Venue {
  std::filesystem::path worker;
  std::string device;  ///< Resolved.
  int threads = 1;

  bool is_emulated() const { return device == "emulator"; }
  /// Times are comparable only if these are equal: "2 threads", "card" or "emulator".
  std::string conditions() const;
};

/// How long to time each entry. Noise falls with the root of the rounds.
struct Effort {
  double seconds = 0;
  int64_t fewest_rounds = 1;
};
inline constexpr Effort screening{0.02, 3};
inline constexpr Effort confirming{0.06, 9};

/// Checks and times the entries of one kernel after another. A crash or a hang costs one entry: the worker is
/// replaced, and the rest go on.
class Bench {
 public:
  Bench(Venue venue, std::filesystem::path folder, Tick tick);

  /// Turns to a kernel, and runs its default.
  const Reply& prepare(Workload workload, Entry baseline);
  Reply check(const Entry& entry);
  /// Checks the entries, and times those that are right in turns with the default. One that is far behind
  /// gets fewer turns.
  std::vector<Timing> race(const std::vector<Entry>& entries, const Effort& effort);
  double default_seconds() const { return default_seconds_; }

 private:
  /// Starts and prepares a worker, if there is none.
  Reply ask(const Request& request);
  Reply send(const Request& request, double limit_seconds);
  void prepare_worker();
  Request time_request(std::vector<Entry> entries, int64_t rounds) const;
  /// Adds rounds to the times of the entries that are `running`, and of the default, which is last in
  /// `seconds`.
  void time(const std::vector<Entry>& entries, std::vector<size_t>& running, int64_t rounds,
            std::vector<std::vector<double>>& seconds, std::vector<Timing>& timings);

  Venue venue_;
  std::filesystem::path folder_;
  Tick tick_;
  std::optional<Worker> worker_;
  Request preparation_;
  Reply default_reply_;
  double default_seconds_ = 0;
  double limit_seconds_ = 0;
  std::map<std::string, Reply> checked_;  ///< By module file.
};

}  // namespace heddle::runtime::trials
