#pragma once

#include <functional>
#include <string>

#include "schedule/schedule.h"
#include "support/target.h"
#include "topi/rules/cpu.h"

namespace heddle::tuning {

using schedule::Choices;
using schedule::Schedule;

/// Schedules a kernel, and declares its parameters with `Schedule::choose`. Equal choices give equal steps.
using Rule = std::function<void(Schedule&)>;

/// A kernel, and the rule whose parameters span its schedules.
struct Task {
  Schedule start;  ///< With the layouts of its inputs, and no other step.
  Rule rule;
  topi::Freedoms freedoms;

  Schedule with(const Choices& choices) const;
};

/// A digest of all that a rule can see: loops, formulas, types, sizes, layouts and freedoms, but no name.
std::string key_of(const Task& task);
/// What records are filed under. Two names for one kind of machine give the same.
std::string key_of(const Target& target);

/// The parameters that did not take their defaults.
Choices choices_in(const Schedule& s);

/// A digest of the steps that leaves out what things are called, so that kernels with one key agree on it.
std::string outline_of(const schedule::Trace& trace);

/// Runs `work`, and tells whether it got through. A rule or a code generator that fails for some choices
/// loses only those; anything else, such as an interruption or an exception from a user's rule, is passed on.
bool survives(const std::function<void()>& work);

}  // namespace heddle::tuning
