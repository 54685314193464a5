#include "driver/weights.h"

#include "support/containers.h"
#include "support/copy.h"
#include "tir/printer.h"

namespace heddle::driver {

using runtime::Location;
using runtime::Space;

Weights::Weights(relay::Graph& graph, runtime::Program& program, Evaluator& evaluate)
    : program_(program), evaluate_(evaluate) {
  count_uses(graph);
}

void Weights::count_uses(relay::Graph& graph) {
  for (relay::Node& node : graph.nodes) {
    for (relay::Graph& region : node.regions) count_uses(region);
    for (const relay::ValueId input : node.inputs) {
      relay::Value& value = graph.values[input];
      if (!value.constant) continue;
      Contents& contents = contents_[value.constant->data()];
      push_unique(contents.holders, &value);
      ++contents.uses_left;
    }
  }
}

Location Weights::use(const relay::Value& value, const tir::Layout& layout) {
  Contents& contents = contents_.at(value.constant->data());
  std::string form = tir::type_text(value.dtype, value.shape) + tir::to_text(layout);
  // Two ways to cut one array may start with the same shard.
  if (!value.shards.empty()) form += std::to_string(*index_of(contents.holders, &value));
  const auto [entry, is_new] = contents.by_form.try_emplace(form);
  if (is_new) entry->second = store(value, layout);
  if (--contents.uses_left == 0) {
    for (relay::Value* holder : contents.holders) {
      holder->constant = Array();
      holder->shards.clear();
    }
  }
  return entry->second;
}

Location Weights::store(const relay::Value& value, const tir::Layout& layout) {
  // Even a weight that needs no packing is copied, since it may be mapped from a file that is later
  // rewritten.
  const auto pack = [&](const Array& array) {
    program_.weights.push_back(
        layout.empty() ? copy_of(array)
                       : evaluate_(tir::make_packing(value.dtype, value.shape, layout), {array})[0]);
    return std::ssize(program_.weights) - 1;
  };
  if (value.shards.empty()) return {Space::weight, pack(*value.constant)};
  std::map<const void*, int64_t> packed;  // Ranks that hold the same shard share it.
  program_.shards.push_back(map_to_vector(value.shards, [&](const Array& shard) {
    const auto [entry, is_new] = packed.try_emplace(shard.data());
    if (is_new) entry->second = pack(shard);
    return entry->second;
  }));
  return {Space::shard, std::ssize(program_.shards) - 1};
}

}  // namespace heddle::driver
