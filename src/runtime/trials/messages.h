#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/report.h"

/// What a tuner tells the processes that run its candidates, and what they answer. All of it travels as JSON.
namespace heddle::runtime::trials {

/// Of the messages and of bundles.
inline constexpr int format_version = 1;

/// How a kernel meets its operands in the model.
struct Workload {
  std::vector<bool> is_constant;  ///< By input.
  /// Values of its symbolic extents. It is checked with each list, and timed with the first.
  std::vector<std::vector<int64_t>> sizes;
  int64_t largest_integer = 1;  ///< That is likely to be a valid index.
  int64_t cold_bytes = 0;       ///< The weights that pass through the caches between two uses of one.
  double tolerance = 0;
};

/// One schedule of the kernel, as names of module files.
struct Entry {
  std::string kernel;
  std::vector<std::string> packers;  ///< By input: what lays a constant out for this schedule, if anything.
};

struct Request {
  /// `prepare` makes data, and takes its entry's results as the right ones for each `check` that follows.
  enum class Kind : uint8_t { prepare, check, time };

  Kind kind = Kind::prepare;
  std::vector<Entry> entries;  ///< Only `time` takes more than one.
  Workload workload;
  std::string device;  ///< Resolved.
  int threads = 1;
  // In each round, every entry has a turn of some runs.
  int64_t rounds = 1;
  int64_t warm_ups = 0;
  int64_t runs = 1;
};

enum class Outcome : uint8_t { ok, failed, wrong, crashed, hung };
std::string_view name_of(Outcome outcome);

struct Reply {
  Outcome outcome = Outcome::ok;
  std::string problem;
  std::vector<std::vector<double>> seconds;  ///< Of one run, by entry and round.
  std::vector<KernelCounters> counters;      ///< In the emulator, for each launch.
};

/// How an entry fared against the default.
struct Timing {
  Outcome outcome = Outcome::ok;
  double ratio = 1;  ///< Of its time to the default's.
  double error = 0;  ///< The ratio's standard error.
  int64_t rounds = 0;
};

/// Candidates on their way to another machine, and with `timing` filled in, back. The runner passes on
/// what only the database needs.
struct Bundle {
  struct Candidate {
    Entry entry;
    std::map<std::string, int64_t> choices;
    std::map<std::string, double> features;
    std::string trace;
    Timing timing;
  };
  struct Kernel {
    std::string key;
    std::string name;
    int64_t launches = 0;
    Workload workload;
    std::vector<Candidate> candidates;  ///< The default comes first.
    bool is_timed = false;
    double default_seconds = 0;
    size_t winner = 0;
  };

  int version = format_version;
  std::string id;  ///< Tells its results from those of an earlier bundle in the same folder.
  std::string target;
  std::string database_target;
  std::string conditions;
  std::vector<Kernel> kernels;
};

std::string encode(const Request& request);
std::string encode(const Reply& reply);
std::string encode(const Bundle& bundle);
/// These throw, and say why, unless the text is such a message.
void decode(std::string_view text, Request& request);
void decode(std::string_view text, Reply& reply);
void decode(std::string_view text, Bundle& bundle);

}  // namespace heddle::runtime::trials
