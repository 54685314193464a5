#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace heddle {

class Graph;

/// How to spread a model over devices, in Shardy's notation. With no mesh, it is not spread.
struct ShardingOptions {
  /// Named axes and their sizes, major first.
  std::vector<std::pair<std::string, int64_t>> mesh;
  /// A value's name or a glob, and a sharding such as `[{"a"}, {?}]`.
  std::vector<std::pair<std::string, std::string>> shardings;
  /// Values that must share a sharding.
  std::vector<std::vector<std::string>> groups;
};

/// The sharding that each input, weight and computed value ends up with, such as `[{"a"}, {}]`.
std::map<std::string, std::string> propagate_shardings(const Graph& graph, const ShardingOptions& options);

}  // namespace heddle
