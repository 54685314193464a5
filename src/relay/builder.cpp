#include "relay/builder.h"

#include "support/containers.h"
#include "support/error.h"
#include "tir/rewrite.h"

namespace heddle::relay {
namespace {

void name_inputs_by_position(tir::Func& func) {
  tir::BufferMap renamed;
  for (size_t i = 0; i < func.inputs.size(); ++i) {
    const tir::Buffer input = func.inputs[i];
    func.inputs[i] = renamed[input] = tir::Buffer(fmt::format("in{}", i), input.dtype(), input.shape());
  }
  map_exprs(func.body, [&](const tir::Expr& expr) { return replace_buffers(expr, renamed); });
}

bool checks_indices(const tir::Func& func) {
  bool found = false;
  for_each_expr(func.body, [&](const tir::Expr& expr) { found |= checks_an_index(expr); });
  return found;
}

}  // namespace

tir::Tensor placeholder_for(const Value& value) { return {'"' + value.name + '"', value.dtype, value.shape}; }

tir::Tensor Placeholders::of(ValueId value) {
  const auto [entry, is_new] = tensors_.try_emplace(value);
  if (is_new) values_[entry->second = placeholder_for(graph_.values[value])] = value;
  return entry->second;
}

std::optional<ValueId> Placeholders::value_of(const tir::Tensor& tensor) const {
  const auto found = values_.find(tensor);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::unordered_set<tir::Tensor> tensors_behind(const Tensors& results) {
  std::unordered_set<tir::Tensor> seen(results.begin(), results.end());
  for (Tensors pending = results; !pending.empty();) {
    const tir::Tensor tensor = std::move(pending.back());
    pending.pop_back();
    if (!tensor->definition) continue;
    for (const tir::Expr& value : tensor->definition->values) {
      for (const tir::Expr& load : loads_in(value)) {
        if (seen.insert(load->buffer).second) pending.push_back(load->buffer);
      }
    }
  }
  return seen;
}

void define_node(const Graph& graph, Node& node, const Define& define) {
  const Tensors placeholders =
      map_to_vector(node.inputs, [&](ValueId input) { return placeholder_for(graph.values[input]); });
  define_node(node, placeholders, define(placeholders));
}

void define_node(Node& node, const Tensors& placeholders, const Tensors& results) {
  const std::unordered_set<tir::Tensor> needed = tensors_behind(results);
  Tensors read;
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < placeholders.size(); ++i) {
    if (!needed.contains(placeholders[i])) continue;
    read.push_back(placeholders[i]);
    inputs.push_back(node.inputs.at(i));
  }
  tir::Func func = make_func(node.op, read, results);
  name_inputs_by_position(func);
  node.inputs = std::move(inputs);
  node.definition = std::make_shared<const tir::Func>(std::move(func));
}

std::shared_ptr<const tir::Func> define_update(const std::string& name, std::vector<tir::Buffer> inputs,
                                               const std::vector<tir::Axis>& axes,
                                               const tir::Assignment& assignment) {
  const tir::Buffer& target = assignment.target->buffer;
  tir::Block block{.name = target.name(), .assignments = {assignment}};
  for (const tir::Axis& axis : axes) block.iters.push_back({axis.var, axis.extent});
  NameSupply loop_names;
  tir::Func func{.name = name,
                 .inputs = std::move(inputs),
                 .outputs = {target},
                 .body = plain_nest(std::move(block), loop_names)};
  func.dims = find_dims(func);
  return std::make_shared<const tir::Func>(std::move(func));
}

std::vector<ValueId> add_node(Graph& graph, Node node) {
  for (Origin& origin : node.origins) origin.checks_indices = checks_indices(*node.definition);
  node.outputs = map_to_vector(node.definition->outputs, [&](const tir::Buffer& result) {
    return graph.add_value({node.op, result.dtype(), result.shape()});
  });
  graph.nodes.push_back(std::move(node));
  return graph.nodes.back().outputs;
}

std::vector<ValueId> add_node(Graph& graph, Node node, const Define& define) {
  define_node(graph, node, define);
  return add_node(graph, std::move(node));
}

ValueId add_input(Graph& graph, std::string name, DType dtype, tir::Shape shape) {
  graph.inputs.push_back(graph.add_value({std::move(name), dtype, std::move(shape)}));
  return graph.inputs.back();
}

ValueId add_constant(Graph& graph, std::string name, Array contents) {
  return graph.add_value({std::move(name), contents.dtype(), tir::to_shape(contents.shape()), contents});
}

}  // namespace heddle::relay
