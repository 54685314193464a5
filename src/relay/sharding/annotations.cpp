#include "relay/sharding/annotations.h"

#include <fnmatch.h>

#include "relay/printer.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/printer.h"

namespace heddle::relay::sharding {
namespace {

class Names {
 public:
  explicit Names(const Graph& graph) : graph_(graph) {
    for (const auto& [name, value] : named_values(graph)) values_.emplace(name, value);
  }

  bool has(const std::string& name) const { return values_.contains(name); }

  /// The values of that name, or else those that it matches as a glob.
  std::vector<ValueId> match(const std::string& pattern) const {
    std::vector<ValueId> found;
    for (auto [entry, end] = values_.equal_range(pattern); entry != end; ++entry)
      found.push_back(entry->second);
    if (!found.empty()) return found;
    for (const auto& [name, value] : values_) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) found.push_back(value);
    }
    if (!found.empty()) return found;
    for (const Node& node : graph_.nodes) {
      if (std::ranges::any_of(node.regions, [&](const Graph& region) { return Names(region).has(pattern); }))
        fail("\"{}\" cannot be sharded: it is inside {}, which every device runs whole", pattern,
             relay::describe(node));
    }
    fail("unknown value \"{}\": nothing that the model reads or computes has such a name", pattern);
  }

 private:
  const Graph& graph_;
  std::multimap<std::string, ValueId> values_;
};

std::string describe(const Value& value) {
  return fmt::format("\"{}\" is {}", value.name, tir::type_text(value.dtype, value.shape));
}

Sharding parse_annotation(const std::string& pattern, const std::string& text, const Mesh& mesh) {
  try {
    return parse_sharding(text, mesh);
  } catch (const Error& error) {
    fail("the sharding {} of \"{}\": {}", text, pattern, error.what());
  }
}

std::vector<ValueId> find_group(const Graph& graph, const Names& names,
                                const std::vector<std::string>& patterns) {
  std::vector<ValueId> members;
  for (const std::string& pattern : patterns) members = concatenate(std::move(members), names.match(pattern));
  for (const ValueId member : members) {
    const Value& first = graph.values[members[0]];
    if (graph.values[member].shape.size() != first.shape.size())
      fail("the values of a group must have one rank, but {} and {}", describe(first),
           describe(graph.values[member]));
  }
  return members;
}

}  // namespace

Mesh checked_mesh(const ShardingOptions& options) {
  Mesh mesh(options);
  for (const auto& [pattern, text] : options.shardings) parse_annotation(pattern, text, mesh);
  return mesh;
}

Annotations find_annotations(const Graph& graph, const Mesh& mesh, const ShardingOptions& options) {
  const Names names(graph);
  auto globs_first = options.shardings;
  std::ranges::stable_partition(globs_first, [&](const auto& entry) { return !names.has(entry.first); });

  Annotations annotations;
  std::map<ValueId, std::string_view> texts;
  for (const auto& [pattern, text] : globs_first) {
    const Sharding sharding = parse_annotation(pattern, text, mesh);
    for (const ValueId value : names.match(pattern)) {
      annotations.shardings[value] = sharding;
      texts[value] = text;
    }
  }
  for (const auto& [id, sharding] : annotations.shardings) {
    const Value& value = graph.values[id];
    if (sharding.dims.size() == value.shape.size()) continue;
    fail("the sharding {} has rank {}, but {}, of rank {}", texts[id], sharding.dims.size(), describe(value),
         value.shape.size());
  }
  for (const auto& patterns : options.groups)
    annotations.groups.push_back(find_group(graph, names, patterns));
  return annotations;
}

std::vector<Output> named_values(const Graph& graph) {
  std::vector<Output> named;
  std::vector<bool> is_listed(graph.values.size());
  const auto list = [&](ValueId value) {
    if (!is_listed[value]) named.push_back({graph.values[value].name, value});
    is_listed[value] = true;
  };
  std::ranges::for_each(graph.inputs, list);
  for (const Node& node : graph.nodes) std::ranges::for_each(concatenate(node.inputs, node.outputs), list);
  for (const Output& output : graph.outputs) {
    list(output.value);
    if (output.name != graph.values[output.value].name) named.push_back(output);
  }
  return named;
}

}  // namespace heddle::relay::sharding
