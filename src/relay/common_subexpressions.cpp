#include <unordered_map>

#include "relay/passes.h"
#include "relay/uses.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/printer.h"

namespace heddle::relay {
namespace {

/// Larger constants are weights, which are seldom equal and costly to compare.
constexpr size_t most_compared_bytes = 4096;

void merge_small_constants(Graph& graph) {
  std::unordered_map<std::string, ValueId> first_with_contents;
  std::vector<ValueId> replacements;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    replacements.push_back(id);
    const std::optional<Array>& constant = graph.values[id].constant;
    if (!constant || constant->bytes() > most_compared_bytes) continue;
    std::string key = describe_type(constant->dtype(), constant->shape());
    key.append(static_cast<const char*>(constant->data()), constant->bytes());
    replacements[id] = first_with_contents.try_emplace(std::move(key), id).first->second;
  }
  replace_uses(graph, replacements);
}

}  // namespace

void remove_common_subexpressions(Graph& graph) {
  merge_small_constants(graph);
  std::unordered_map<std::string, std::vector<ValueId>> results;
  bypass_nodes(graph, [&](const Node& node) -> Bypass {
    if (!node.as<Kernel>()) return std::nullopt;
    const auto [entry, is_new] =
        results.try_emplace(join(node.inputs) + to_text(*node.definition), node.outputs);
    return is_new ? Bypass() : entry->second;
  });
}

}  // namespace heddle::relay
