#include "relay/regions.h"

#include <utility>

#include "relay/builder.h"
#include "relay/uses.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/safety.h"

namespace heddle::relay {
namespace {

using tir::Expr;

constexpr const char* row_update = "write_row";

Expr with_dims(const Expr& extent, const tir::Substitution& dims) {
  const Expr replaced = substitute(extent, dims);
  return replaced == extent ? extent : simplify(replaced);
}

tir::Shape with_dims(const tir::Shape& shape, const tir::Substitution& dims) {
  return map_to_vector(shape, [&](const Expr& extent) { return with_dims(extent, dims); });
}

tir::Func with_dims(tir::Func func, const tir::Substitution& dims) {
  resize_buffers(
      func, [&](const tir::Buffer& buffer) { return with_dims(buffer.shape(), dims); },
      [&](const Expr& expr) { return tir::is_index(expr) ? with_dims(expr, dims) : substitute(expr, dims); });
  func.dims = find_dims(func);
  return func;
}

/// Copies the nodes of one region. Passes compare definitions by their text, so a new symbol has a new name.
class Copier {
 public:
  Copier(Graph& graph, const Graph& region, tir::Substitution dims, std::string suffix)
      : graph_(graph),
        region_(region),
        dims_(std::move(dims)),
        suffix_(std::move(suffix)),
        copies_(region.values.size()) {}

  std::vector<ValueId> copy(const std::vector<ValueId>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) copies_[region_.inputs.at(i)] = inputs[i];
    for (const Node& node : region_.nodes) graph_.nodes.push_back(copy_of(node));
    return map_to_vector(region_.outputs, [&](const Output& output) { return copy_of(output.value); });
  }

 private:
  ValueId copy_of(ValueId id) {
    std::optional<ValueId>& copy = copies_[id];
    if (!copy) copy = graph_.add_value(resized(region_.values[id]));
    return *copy;
  }

  Value resized(Value value) const {
    value.shape = with_dims(value.shape, dims_);
    return value;
  }

  Node copy_of(Node node) {
    if (auto* measure = std::get_if<Measure>(&node.action)) renew(measure->dim);
    if (auto* require = std::get_if<Require>(&node.action))
      require->condition = with_dims(require->condition, dims_);
    if (auto* loop = std::get_if<Loop>(&node.action)) {
      renew(loop->iteration);
      loop->trips = with_dims(loop->trips, dims_);
    }
    for (ValueId& input : node.inputs) input = copy_of(input);
    for (ValueId& output : node.outputs) output = copy_of(output);
    const auto is_replaced = [&](const tir::Var& dim) { return dims_.contains(dim); };
    if (node.definition && std::ranges::any_of(node.definition->dims, is_replaced))
      node.definition = std::make_shared<const tir::Func>(with_dims(*node.definition, dims_));
    for (Graph& inner : node.regions) inner = copy_of(inner);
    return node;
  }

  Graph copy_of(const Graph& inner) const {
    Graph copy;
    for (const ValueId input : inner.inputs)
      copy.inputs.push_back(copy.add_value(resized(inner.values[input])));
    const std::vector<ValueId> results = Copier(copy, inner, dims_, suffix_).copy(copy.inputs);
    for (size_t i = 0; i < results.size(); ++i) copy.outputs.push_back({inner.outputs[i].name, results[i]});
    return copy;
  }

  void renew(tir::Var& dim) {
    const tir::Var renewed = tir::make_dim(dim->name + suffix_, dim->range, dim->typical);
    dim = dims_[dim] = renewed;
  }

  Graph& graph_;
  const Graph& region_;
  tir::Substitution dims_;
  std::string suffix_;
  std::vector<std::optional<ValueId>> copies_;  ///< By value of the region.
};

/// The values that the fragments read and do not define, each once.
std::vector<ValueId> captured_by(const std::vector<Fragment>& fragments) {
  std::unordered_set<ValueId> seen;
  std::vector<ValueId> captured;
  const auto read = [&](ValueId value) {
    if (seen.insert(value).second) captured.push_back(value);
  };
  for (const Fragment& fragment : fragments) {
    seen.insert(fragment.parameters.begin(), fragment.parameters.end());
    for (const Node& node : fragment.nodes) {
      std::ranges::for_each(node.inputs, read);
      seen.insert(node.outputs.begin(), node.outputs.end());
    }
    std::ranges::for_each(fragment.results, read);
  }
  return captured;
}

Graph to_region(const Graph& graph, Fragment fragment, const std::vector<ValueId>& captured) {
  Graph region{.nodes = std::move(fragment.nodes), .inputs = concatenate(fragment.parameters, captured)};
  std::unordered_map<ValueId, ValueId> numbers;
  const auto renumber = [&](ValueId& value) {
    const auto [entry, is_new] = numbers.try_emplace(value);
    if (is_new) entry->second = region.add_value(graph.values[value]);
    value = entry->second;
  };
  std::ranges::for_each(region.inputs, renumber);
  for (Node& node : region.nodes) {
    std::ranges::for_each(node.inputs, renumber);
    std::ranges::for_each(node.outputs, renumber);
  }
  for (ValueId result : fragment.results) {
    renumber(result);
    region.outputs.push_back({region.values[result].name, result});
  }
  return region;
}

void move_constants_into_regions(const Graph& graph, Node& node) {
  const size_t skipped = node.as<Branch>() != nullptr ? 1 : 0;
  const size_t first_captured = node.as<Loop>() != nullptr ? node.outputs.size() : skipped;
  const std::vector<std::vector<int>> uses = map_to_vector(node.regions, count_uses);
  for (size_t i = node.inputs.size(); i-- > first_captured;) {
    const std::optional<Array>& constant = graph.values[node.inputs[i]].constant;
    bool is_read = false;
    for (size_t k = 0; k < uses.size(); ++k) is_read |= uses[k][node.regions[k].inputs[i - skipped]] > 0;
    if (is_read && !constant) continue;
    for (Graph& region : node.regions) {
      const auto input = region.inputs.begin() + static_cast<std::ptrdiff_t>(i - skipped);
      region.values[*input].constant = constant;
      region.inputs.erase(input);
    }
    node.inputs.erase(node.inputs.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

/// Writes `source` to the corner of `target` whose first indices are `place`.
ValueId add_update(Graph& region, const std::string& op, ValueId target, ValueId source,
                   const tir::Indices& place, std::vector<Origin> origins) {
  const DType dtype = region.values[target].dtype;
  const tir::Buffer part("in0", dtype, region.values[source].shape);
  const tir::Buffer before("in1", dtype, region.values[target].shape);
  const tir::Buffer after("updated", dtype, before.shape());
  const std::vector<tir::Axis> axes = tir::make_axes("i", part.shape());
  const tir::Assignment copy{after(concatenate(place, vars_of(axes))), part(vars_of(axes))};
  return add_node(region, {.op = op,
                           .inputs = {source, target},
                           .definition = define_update(op, {part, before}, axes, copy),
                           .origins = std::move(origins),
                           .action = Update()})[0];
}

}  // namespace

std::vector<ValueId> inline_region(Graph& graph, const Graph& region, const std::vector<ValueId>& inputs,
                                   tir::Substitution dims) {
  return Copier(graph, region, std::move(dims), "_" + std::to_string(graph.nodes.size())).copy(inputs);
}

std::vector<ValueId> add_control_flow(Graph& graph, Node node, std::vector<Fragment> fragments) {
  std::vector<ValueId> captured = captured_by(fragments);
  std::erase_if(captured, [&](ValueId value) { return graph.values[value].constant.has_value(); });
  node.inputs = concatenate(std::move(node.inputs), captured);
  node.outputs = map_to_vector(fragments[0].results, [&](ValueId result) {
    const Value& value = graph.values[result];
    return graph.add_value({value.name, value.dtype, value.shape});
  });
  for (Fragment& fragment : fragments)
    node.regions.push_back(to_region(graph, std::move(fragment), captured));
  graph.nodes.push_back(std::move(node));
  return graph.nodes.back().outputs;
}

void move_constants_into_regions(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!node.regions.empty()) move_constants_into_regions(graph, node);
  }
}

ValueId add_row_update(Graph& region, ValueId rows, ValueId row, const Loop& loop,
                       std::vector<Origin> origins) {
  return add_update(region, row_update, rows, row, {loop.iteration}, std::move(origins));
}

ValueId add_corner_update(Graph& graph, ValueId target, ValueId corner, std::vector<Origin> origins) {
  return add_update(graph, "write_corner", target, corner, {}, std::move(origins));
}

bool writes_row(const Node& node) { return node.as<Update>() != nullptr && node.op == row_update; }

}  // namespace heddle::relay
