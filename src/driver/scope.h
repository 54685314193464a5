#pragma once

#include <unordered_map>
#include <unordered_set>

#include "driver/in_place.h"
#include "runtime/program.h"

namespace heddle::driver {

using Locations = std::vector<runtime::Location>;

/// Where the values of one graph or region are, as its nodes are planned.
class Scope {
 public:
  /// The graph may overwrite an input that is where one of its outputs must end up.
  Scope(const relay::Graph& graph, const Calls& calls, const Locations& inputs, const Locations& outputs);

  runtime::Location operator[](relay::ValueId value) const { return locations_.at(value); }
  void put(relay::ValueId value, runtime::Location location);

  /// Where the value must end up, if nothing that is there is still needed by the time of `node`.
  std::optional<runtime::Location> free_destination(relay::ValueId value, int node) const;
  bool may_overwrite(relay::ValueId value, int node) const;

  const relay::Graph& graph;

 private:
  void pass_destinations_back(const Calls& calls);

  std::vector<int> last_reader_;
  std::unordered_map<relay::ValueId, runtime::Location> locations_;
  std::unordered_map<relay::ValueId, runtime::Location> destinations_;
  std::unordered_set<relay::ValueId> borrowed_;
  std::map<runtime::Location, int> busy_until_;
};

}  // namespace heddle::driver
