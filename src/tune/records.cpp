#include "tune/records.h"

#include <algorithm>
#include <span>

#include "support/containers.h"
#include "support/error.h"

namespace heddle::tuning {
namespace {

// The labels of launches that have no usable record, until `finish`.
constexpr const char* missing = "missing";
constexpr const char* stale = "stale";
constexpr const char* foreign = "foreign";

/// For text from the file, on its way to a terminal.
std::string printable(const std::string& text) {
  std::string shown = text.substr(0, 80);
  std::ranges::replace_if(shown, [](unsigned char c) { return c > 126 || c < ' '; }, '?');
  return shown;
}

}  // namespace

std::string list_some(const std::vector<std::string>& names) {
  constexpr size_t most = 3;
  const std::string some = join(std::span(names).first(std::min(most, names.size())));
  return names.size() > most ? fmt::format("{} and {} more", some, names.size() - most) : some;
}

std::optional<Schedule> follow(const Record& record, const Task& task) {
  std::optional<Schedule> followed;
  if (record.origin == Origin::unreadable) return followed;
  const auto attempt = [&](const Choices& choices) {
    survives([&] {
      Schedule s = task.with(choices);
      if (choices_in(s) == choices &&
          outline_of(s.trace()) == outline_of(schedule::parse_trace(record.trace)))
        followed = std::move(s);
    });
  };
  attempt(record.choices);
  // A stored record of a GPU product may mean the plain form and not say so.
  if (Choices plain = record.choices; !followed && plain.emplace("pipelined", 0).second) attempt(plain);
  return followed;
}

Records::Records(std::filesystem::path path, const Target& target)
    : path_(std::move(path)), target_(key_of(target)) {
  std::error_code error;
  exists_ = std::filesystem::exists(path_, error);
  if (!exists_) return;
  for (const Record& record : Database(path_, Database::Access::read).records())
    by_kernel_.emplace(record.kernel, record);
}

std::pair<Schedule, std::string> Records::schedule(const Task& task) {
  const auto [first, last] = by_kernel_.equal_range(key_of(task));
  for (auto entry = first; entry != last; ++entry) {
    if (entry->second.target != target_) continue;
    if (auto s = follow(entry->second, task)) return {*std::move(s), name_of(entry->second.origin)};
    return {task.with({}), stale};
  }
  for (auto entry = first; entry != last; ++entry) other_targets_.insert(printable(entry->second.target));
  return {task.with({}), first == last ? missing : foreign};
}

std::vector<std::string> Records::finish(runtime::Program& program, bool require_tuned) const {
  std::map<std::string, std::vector<std::string>> kernels;  // By label.
  std::set<std::string> seen;
  for (runtime::Step& step : program.steps) {
    auto* launch = std::get_if<runtime::Launch>(&step);
    if (launch == nullptr) continue;
    if (launch->schedule != missing && launch->schedule != stale && launch->schedule != foreign) continue;
    if (seen.insert(launch->kernel).second) {
      kernels[launch->schedule].push_back(launch->nodes.empty()
                                              ? launch->kernel
                                              : fmt::format("{} (\"{}\")", launch->kernel, launch->nodes[0]));
    }
    launch->schedule = name_of(Origin::untuned);
  }

  const std::string file = path_.string();
  std::vector<std::string> warnings;
  if (!exists_) warnings.push_back(fmt::format("the tuning database \"{}\" does not exist", file));
  if (kernels.contains(stale)) {
    warnings.push_back(
        fmt::format(R"(skipped stale records in "{}", which the schedule rules do not reproduce: {})", file,
                    list_some(kernels[stale])));
  }
  if (kernels.contains(foreign)) {
    warnings.push_back(
        fmt::format(R"(skipped records in "{}" that are for another target, {}, and not {}: {})", file,
                    join(other_targets_, std::identity(), " or "), target_, list_some(kernels[foreign])));
  } else if (exists_ && kernels.contains(missing) && !by_kernel_.empty() &&
             std::ranges::none_of(by_kernel_,
                                  [&](const auto& entry) { return entry.second.target == target_; })) {
    // Another kind of machine may lay values out, or fuse them, in other ways.
    warnings.push_back(
        fmt::format(R"(skipped the records in "{}": all are for another target, such as {}, and not {})",
                    file, printable(by_kernel_.begin()->second.target), target_));
  }
  if (require_tuned && !seen.empty()) {
    fail(
        "tuned kernels are required, but \"{}\" has no usable record of {}; run `heddle tune` with the same "
        "options{}",
        file, list_some(concatenate(kernels[missing], kernels[stale], kernels[foreign])),
        warnings.empty() ? "" : " (" + join(warnings, std::identity(), "; ") + ")");
  }
  return warnings;
}

}  // namespace heddle::tuning
