#include "importer/translator.h"

#include "importer/context.h"
#include "importer/limits.h"
#include "importer/operators.h"
#include "importer/sizes.h"
#include "relay/builder.h"
#include "support/containers.h"
#include "support/progress.h"
#include "topi/assumptions.h"

namespace heddle::importer {

const Operand* Translator::find_operand(const std::string& name) const {
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    if (const auto found = scopes_[depth].find(name); found != scopes_[depth].end()) return &found->second;
  }
  return nullptr;
}

std::optional<relay::ValueId> Translator::find(const std::string& name) const {
  const Operand* found = find_operand(name);
  if (found == nullptr) return std::nullopt;
  return value_of(tensor_in(*found, '"' + name + '"'));
}

const Operand& Translator::operand(const std::string& name) const {
  const Operand* found = find_operand(name);
  if (found == nullptr) fail("nothing defines \"{}\"", name);
  return *found;
}

Tensor Translator::placeholder(relay::ValueId value) {
  Tensor tensor = relay::placeholder_for(graph_.values[value]);
  meanings_.emplace(tensor, Meaning{value, meanings_.size()});
  return tensor;
}

Tensors Translator::placeholders_behind(const Tensor& tensor) const {
  Tensors found;
  for (const Tensor& source : relay::tensors_behind({tensor})) {
    if (!source->definition) found.push_back(source);
  }
  std::ranges::sort(found, {}, [&](const Tensor& source) { return meanings_.at(source).order; });
  return found;
}

/// An operator of several steps may fail at one whose operands the model has no name for.
std::string Translator::inputs_unless_named(const FileNode& node, std::string_view message) const {
  constexpr size_t most_listed = 8;
  if (message.find('[') == std::string_view::npos || !subgraphs_of(node).empty()) return "";
  std::vector<Tensor> inputs;
  for (const std::string& name : node.inputs) {
    if (message.find('"' + name + '"') != std::string_view::npos) return "";
    if (const auto* tensor = std::get_if<Tensor>(find_operand(name)))
      inputs.emplace_back('"' + name + '"', tensor->dtype(), tensor->shape());
  }
  return inputs.empty() || inputs.size() > most_listed ? "" : "; of its inputs, " + topi::describe(inputs);
}

void Translator::translate(const FileGraph& source) {
  for (const auto& [name, contents] : source.initializers)
    bind(name, relay::add_constant(graph_, name, contents));
  for (const FileNode& node : source.nodes) {
    if (++translated_nodes_ > most_nodes) fail("the model expands to more than {} nodes", most_nodes);
    check_for_interruption();
    with_context(describe(node), [&] {
      Call call(*this, node);
      const topi::Assumptions assumed(
          [&](const Expr& condition) { call.require(condition, describe_need(condition)); });
      try {
        call.finish(find_operator(node)->convert(call));
      } catch (const OpenSize&) {
        throw;  // The caller can cure it.
      } catch (const Error& error) {
        fail("{}{}", error.what(), inputs_unless_named(node, error.what()));
      }
    });
  }
}

Operands Translator::translate_subgraph(const FileGraph& source, const Operands& inputs) {
  if (inputs.size() != source.inputs.size())
    fail("its subgraph has {} inputs, but is given {}", source.inputs.size(), inputs.size());
  scopes_.emplace_back();
  try {
    for (size_t i = 0; i < inputs.size(); ++i) bind(source.inputs[i].name, inputs[i]);
    translate(source);
    Operands results =
        map_to_vector(source.outputs, [&](const DeclaredValue& output) { return operand(output.name); });
    scopes_.pop_back();
    return results;
  } catch (const Error&) {
    scopes_.pop_back();  // The caller may try the subgraph another way.
    throw;
  }
}

std::vector<relay::Node> Translator::take_nodes_since(size_t count) {
  const auto first = graph_.nodes.begin() + static_cast<std::ptrdiff_t>(count);
  std::vector<relay::Node> taken(std::make_move_iterator(first), std::make_move_iterator(graph_.nodes.end()));
  graph_.nodes.resize(count);
  known_.forget_nodes_from(count);
  data_sizes_.forget_nodes_from(count);
  return taken;
}

}  // namespace heddle::importer
