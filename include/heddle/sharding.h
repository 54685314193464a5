#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace heddle {

/// How to spread a model over devices, in Shardy's notation. With no mesh, it is not spread.
struct ShardingOptions {
  /// Named axes and their sizes, major first.
  std::vector<std::pair<std::string, int64_t>> mesh;
  /// A value's name or a glob, and a sharding such as `[{"a"}, {?}]`.
  std::vector<std::pair<std::string, std::string>> shardings;
  /// Values that must share a sharding.
  std::vector<std::vector<std::string>> groups;
};

}  // namespace heddle
