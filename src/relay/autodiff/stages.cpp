#include "relay/autodiff/stages.h"

#include <unordered_set>

#include "support/containers.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"
#include "topi/tensor.h"

namespace heddle::relay {

using tir::Expr;
using tir::Tensor;

namespace {

bool is_worth_keeping(const Tensor& stage) {
  const tir::Definition& definition = *stage->definition;
  return definition.combiner || std::ranges::any_of(definition.values, topi::is_costly);
}

Tensor result_of(const std::string& name, const std::shared_ptr<const tir::Definition>& definition,
                 int result) {
  return Tensor(std::make_shared<const tir::BufferNode>(tir::BufferNode{
      name, definition->values[result]->dtype, extents_of(definition->spatial), definition, result}));
}

void add_stages(const Tensor& tensor, std::unordered_set<Tensor>& seen, Tensors& stages) {
  if (!tensor->definition || !seen.insert(tensor).second) return;
  for (const Expr& value : tensor->definition->values) {
    for (const Expr& load : loads_in(value)) add_stages(load->buffer, seen, stages);
  }
  stages.push_back(tensor);
}

}  // namespace

Tensors Stages::tensors(const std::vector<ValueId>& values) {
  return map_to_vector(values, [&](ValueId value) { return tensor(value); });
}

ValueId Stages::store(const Tensor& tensor) {
  if (!tensor->definition) return placeholders_.value_of(tensor).value();
  if (const auto sizes = constant_sizes(tensor.shape()); sizes && topi::is_empty(tensor.shape()))
    return add_constant(graph_, tensor.name(), Array(tensor.dtype(), *sizes));
  if (!results_[tensor->definition].exist) append(tensor);
  return results_.at(tensor->definition).values.at(tensor->result);
}

std::vector<ValueId> Stages::store(const Tensors& tensors) {
  return map_to_vector(tensors, [&](const Tensor& tensor) { return store(tensor); });
}

Tensors Stages::append_in_stages(const Node& node) {
  attribute_to(node.origins);
  Tensors results = call(*node.definition, tensors(node.inputs));
  const bool stays_whole = std::ranges::all_of(stages_of(results), [&](const Tensor& stage) {
    return stage->definition->values.size() == 1 && (contains(results, stage) || !is_worth_keeping(stage));
  });
  for (size_t i = 0; i < results.size(); ++i) {
    Results& promised = results_[results[i]->definition];
    promised.values[results[i]->result] = node.outputs[i];
    promised.exist = stays_whole;
  }
  if (stays_whole) graph_.nodes.push_back(node);
  for (const Tensor& result : results) store(result);
  return results;
}

Tensors Stages::append_procedure(tir::Func func, const Tensors& inputs) {
  Node node{.op = func.name, .origins = origins_};
  node.inputs = store(inputs);
  node.definition = std::make_shared<const tir::Func>(std::move(func));
  return tensors(add_node(graph_, std::move(node)));
}

void Stages::append(const Tensor& stage) {
  Node node{.op = stage.name(), .origins = origins_};
  tir::BufferMap copies;
  const Definition copy = copy_over_values(*stage->definition, node, copies);
  Tensors copied;
  for (int i = 0; i < std::ssize(copy->values); ++i) copied.push_back(result_of(stage.name(), copy, i));
  define_node(node, tensors(node.inputs), copied);
  add_node(graph_, std::move(node));

  Results& results = results_.at(stage->definition);
  std::vector<ValueId>& outputs = graph_.nodes.back().outputs;
  for (int i = 0; i < std::ssize(outputs); ++i)
    outputs[i] = results.values.try_emplace(i, outputs[i]).first->second;
  results.exist = true;
}

/// The copy reads placeholders, which become inputs of `node`, either directly or through cheap stages.
Stages::Definition Stages::copy_over_values(const tir::Definition& definition, Node& node,
                                            tir::BufferMap& copies) {
  tir::Definition copy = definition;
  for (Expr& value : copy.values) {
    for (const Expr& load : loads_in(value)) {
      const Tensor& source = load->buffer;
      if (copies.contains(source)) continue;
      if (source->definition && !results_.contains(source->definition) && !is_worth_keeping(source)) {
        const Definition inner = copy_over_values(*source->definition, node, copies);
        copies[source] = result_of(source.name(), inner, source->result);
      } else {
        copies[source] = stored(source);
        push_unique(node.inputs, store(source));
      }
    }
    value = replace_buffers(value, copies);
  }
  return std::make_shared<const tir::Definition>(std::move(copy));
}

Tensors stages_of(const Tensors& results) {
  std::unordered_set<Tensor> seen;
  Tensors stages;
  for (const Tensor& result : results) add_stages(result, seen, stages);
  return stages;
}

bool is_product_of_loads(const Expr& term) {
  if (term->op == tir::Op::mul || term->op == tir::Op::cast)
    return std::ranges::all_of(term->operands, is_product_of_loads);
  return term->op == tir::Op::load;
}

Tensor sum_stage(const std::string& name, const std::vector<tir::Axis>& spatial,
                 const std::vector<tir::Axis>& summed, const Expr& term) {
  return reduce(name, extents_of(spatial), summed, tir::sum_of(term->dtype),
                [&](const tir::Indices& i) { return substitute(term, pair_up(vars_of(spatial), i)); });
}

Tensor zeros_like(const Tensor& x) {
  return compute("zeros", x.shape(), [&](const tir::Indices&) { return tir::int_constant(x.dtype(), 0); });
}

Tensor accumulate(const Tensor& a, const Tensor& b) {
  return compute("add", a.shape(), [&](const tir::Indices& i) { return a(i) + b(i); });
}

}  // namespace heddle::relay
