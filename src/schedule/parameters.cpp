#include "schedule/parameters.h"

#include <fmt/format.h>

#include "schedule/schedule.h"
#include "support/containers.h"

namespace heddle::schedule {

int64_t Schedule::choose(const std::string& name, int64_t default_value, std::vector<int64_t> candidates) {
  candidates.push_back(default_value);
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());

  std::string unique_name = name;
  for (int use = 2;; ++use) {
    const auto earlier = std::ranges::find(parameters_, unique_name, &Parameter::name);
    if (earlier == parameters_.end()) break;
    if (earlier->default_value == default_value && earlier->candidates == candidates) return earlier->value;
    unique_name = fmt::format("{}.{}", name, use);
  }
  const auto chosen = choices_.find(unique_name);
  const bool is_offered = chosen != choices_.end() && contains(candidates, chosen->second);
  parameters_.push_back(
      {unique_name, is_offered ? chosen->second : default_value, default_value, std::move(candidates)});
  return parameters_.back().value;
}

}  // namespace heddle::schedule
