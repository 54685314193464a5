#include "sharding_flags.h"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <sstream>

#include "command_line.h"
#include "files.h"
#include "heddle/error.h"

namespace heddle::tools {
namespace {

using Json = nlohmann::ordered_json;

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

std::pair<std::string, int64_t> parse_axis(const std::string& text) {
  const size_t equals = text.find('=');
  const char* end = text.data() + text.size();
  int64_t size = 0;
  if (equals == std::string::npos ||
      std::from_chars(text.data() + equals + 1, end, size) != std::from_chars_result{end, {}})
    throw UsageError(fmt::format("--mesh takes axes such as a=2,b=4, not \"{}\"", text));
  return {text.substr(0, equals), size};
}

/// The sharding may hold an `=` of its own, after its brackets.
std::pair<std::string, std::string> parse_sharding(const std::string& text) {
  const size_t equals = text.rfind('=', text.rfind('['));
  if (equals == std::string::npos || text.find('[') == std::string::npos)
    throw UsageError(
        fmt::format(R"(--shard takes a name and a sharding, such as 'x=[{{"a"}},{{}}]', not "{}")", text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

ShardingOptions read_options(const std::string& path) {
  ShardingOptions options;
  try {
    const Json json = Json::parse(read_file(path));
    for (const auto& [key, value] : json.items()) {
      if (key == "groups") {
        value.get_to(options.groups);
      } else if (key == "mesh" && value.is_object() && std::ranges::all_of(value, &Json::is_number_integer)) {
        for (const auto& [axis, size] : value.items()) options.mesh.emplace_back(axis, size.get<int64_t>());
      } else if (key == "shardings" && value.is_object()) {
        for (const auto& [name, text] : value.items())
          options.shardings.emplace_back(name, text.get<std::string>());
      } else {
        throw Error(fmt::format(
            R"("{}" in "{}" is not a "mesh" of sizes, an object of "shardings" or a list of "groups")", key,
            path));
      }
    }
  } catch (const Json::exception& error) {
    throw Error(fmt::format("\"{}\" is not a file of shardings: {}", path, error.what()));
  }
  return options;
}

}  // namespace

ShardingOptions to_options(const ShardingFlags& flags) {
  ShardingOptions options = flags.file.empty() ? ShardingOptions() : read_options(flags.file);
  if (!flags.mesh.empty()) options.mesh.clear();
  for (const std::string& axis : split_at_commas(flags.mesh)) options.mesh.push_back(parse_axis(axis));
  for (const std::string& text : flags.shardings) options.shardings.push_back(parse_sharding(text));
  for (const std::string& group : flags.groups) options.groups.push_back(split_at_commas(group));
  return options;
}

}  // namespace heddle::tools
