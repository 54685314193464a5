#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/program.h"
#include "tune/database.h"
#include "tune/task.h"

namespace heddle::tuning {

/// Schedules a kernel, and gives a label for its launches' `schedule`.
using Scheduler = std::function<std::pair<Schedule, std::string>(const Task&)>;

/// The schedule that a record stands for, unless it is stale: the rule no longer offers its choices, or makes
/// other steps of them. So a record can pick only among the schedules that the rule itself would make.
std::optional<Schedule> follow(const Record& record, const Task& task);

/// For a message: "a, b, c and 5 more".
std::string list_some(const std::vector<std::string>& names);

/// A database's records, as one compilation uses them.
class Records {
 public:
  /// A file that does not exist has none.
  Records(std::filesystem::path path, const Target& target);

  /// A `Scheduler`. A kernel with no usable record gets the default.
  std::pair<Schedule, std::string> schedule(const Task& task);

  /// Gives the launches their final labels, and returns warnings of what was skipped. Only now is it known
  /// which kernels are launched at all.
  std::vector<std::string> finish(runtime::Program& program, bool require_tuned) const;

 private:
  std::filesystem::path path_;
  std::string target_;
  bool exists_ = false;
  std::multimap<std::string, Record> by_kernel_;
  std::set<std::string> other_targets_;
};

}  // namespace heddle::tuning
