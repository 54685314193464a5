#include "driver/outline.h"

#include <nlohmann/json.hpp>

#include "support/containers.h"
#include "tir/printer.h"

namespace heddle::driver {

using runtime::Location;

Outline::Tensor Outline::describe(const relay::Value& value, std::optional<Location> read_from) const {
  Tensor tensor{value.name, tir::type_text(value.dtype, value.shape), value.constant.has_value()};
  if (read_from && writers_.contains(*read_from)) tensor.writers = writers_.at(*read_from);
  return tensor;
}

void Outline::add_input(const relay::Value& value, Location location) {
  writers_[location] = {items_.size()};
  const char* kind = location.space == runtime::Space::state ? "state" : "input";
  items_.push_back({.kind = kind, .name = value.name, .writes = {describe(value)}});
}

void Outline::add_output(const std::string& name, const relay::Value& value, Location location) {
  items_.push_back({.kind = "output", .name = name, .reads = {describe(value, location)}});
}

void Outline::add_node(const relay::Graph& graph, const relay::Node& node, const Locations& inputs,
                       const Locations& results, const std::string& function, size_t launches) {
  const auto* collective = node.as<Collective>();
  Item item{.kind = collective != nullptr ? "collective" : "kernel",
            .name = collective != nullptr ? std::string(name_of(collective->kind)) : function,
            .ops = map_to_vector(node.origins, &relay::Origin::op),
            .regions = regions_,
            .first_launch = launches_,
            .launches = launches};
  for (size_t i = 0; i < inputs.size(); ++i)
    item.reads.push_back(describe(graph.values[node.inputs[i]], inputs[i]));
  for (size_t i = 0; i < results.size(); ++i) {
    item.writes.push_back(describe(graph.values[node.outputs[i]]));
    // In a branch or a loop, what an earlier step wrote there may be what a later one reads.
    if (regions_.empty() || contains(inputs, results[i])) writers_[results[i]].clear();
    writers_[results[i]].push_back(items_.size());
  }
  launches_ += launches;
  items_.push_back(std::move(item));
}

void Outline::add_copy(Location from, Location to) {
  const std::vector<size_t> sources = writers_[from];
  if (regions_.empty()) writers_[to].clear();
  for (const size_t source : sources) push_unique(writers_[to], source);
}

std::string Outline::to_json(const std::vector<Tenancy>& arena) const {
  using Json = nlohmann::json;
  const auto tensor_json = [](const Tensor& tensor) {
    return Json{{"name", tensor.name},
                {"type", tensor.type},
                {"constant", tensor.is_constant},
                {"from", tensor.writers}};
  };
  const auto item_json = [&](const Item& item) {
    return Json{{"kind", item.kind},
                {"name", item.name},
                {"ops", item.ops},
                {"regions", item.regions},
                {"reads", map_to_vector(item.reads, tensor_json)},
                {"writes", map_to_vector(item.writes, tensor_json)},
                {"first", item.first_launch},
                {"launches", item.launches}};
  };
  const auto tenancy_json = [](const Tenancy& tenancy) {
    return Json{{"name", tenancy.name},          {"offset", tenancy.offset},     {"bytes", tenancy.bytes},
                {"start", tenancy.start},        {"use", tenancy.first_use},     {"end", tenancy.end},
                {"fetched", tenancy.is_fetched}, {"evicted", tenancy.is_evicted}};
  };
  const Json json{{"graph", map_to_vector(items_, item_json)}, {"arena", map_to_vector(arena, tenancy_json)}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace heddle::driver
