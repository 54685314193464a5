#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace heddle::schedule {

/// A decision that a rule leaves open to tuning, as one run of the rule met it.
struct Parameter {
  std::string name;  ///< Unique in the schedule.
  int64_t value = 0;
  int64_t default_value = 0;
  std::vector<int64_t> candidates;  ///< Rising, with the default among them.
};

/// Values for some of a rule's parameters, by name. The rest take their defaults.
using Choices = std::map<std::string, int64_t>;

}  // namespace heddle::schedule
