#pragma once

#include <string>
#include <vector>

#include "heddle/sharding.h"

namespace heddle::tools {

struct ShardingFlags {
  std::string mesh;
  std::vector<std::string> shardings;
  std::vector<std::string> groups;
  std::string file;

  bool operator==(const ShardingFlags&) const = default;
};

/// What the flags give comes after what the file does.
ShardingOptions to_options(const ShardingFlags& flags);

}  // namespace heddle::tools
