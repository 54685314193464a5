#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "relay/graph.h"
#include "schedule/schedule.h"
#include "support/target.h"

/// Schedules that come with users' operators. One is written for a particular definition, so its node keeps a
/// kernel to itself, and a pass that gives the node another definition thereby returns it to the default
/// rules.
namespace heddle::relay {

struct OwnSchedule {
  using Rule = std::function<void(schedule::Schedule&, const Target&)>;

  std::shared_ptr<const tir::Func> definition;
  Rule rule;
  schedule::Trace trace;  ///< Its untuned steps, once it is settled.
};

void set_own_schedule(Node& node, OwnSchedule::Rule rule);
bool has_own_schedule(const Node& node);
/// Whether a pass that only optimises may take the node apart and put it together otherwise.
inline bool is_open(const Node& node) { return is_computed(node) && !has_own_schedule(node); }
/// The node's rule, which may outlive it. Of the parameters, only `weights` may be given a layout.
std::function<void(schedule::Schedule&)> own_rule(const Node& node, const Target& target,
                                                  std::vector<std::string> weights);
/// What that rule does when nothing is tuned.
schedule::Trace own_steps(const Node& node, const Target& target);

/// Records the steps that each rule takes for this target. A node whose rule takes none becomes an ordinary
/// one, as they all do unless `are_wanted`.
void settle_own_schedules(Graph& graph, const Target& target, bool are_wanted);

}  // namespace heddle::relay
