#include "relay/autodiff/saving.h"

#include <unordered_map>

#include "relay/autodiff/minimum_cut.h"
#include "relay/builder.h"
#include "support/containers.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"

namespace heddle::relay {
namespace {

using tir::Op;

/// Without a bound, a long chain would be computed again once for each link.
constexpr int most_repeated_nodes = 8;
/// A value that is only stored for the reverse sweep is also written, and read by the kernel that it cuts
/// off.
constexpr int64_t passes_if_stored_specially = 3;

/// Whether it is elementwise, and uses no function that calls a library.
bool is_cheap(const Node& node) {
  if (!is_computed(node) || node.outputs.size() != 1) return false;
  bool cheap = !has_reduction(*node.definition);
  for_each_expr(node.definition->body, [&](const tir::Expr& expr) {
    visit(expr, [&](const tir::Expr& part) {
      cheap &=
          !is_float_function(part->op) || part->op <= Op::exp || part->op == Op::erf || part->op == Op::tanh;
    });
  });
  return cheap;
}

/// Whether a formula for an operand would run about once for each element.
bool takes_formulas(const Node& node) {
  return is_computed(node) &&
         std::ranges::none_of(blocks_in(node.definition->body), [](const tir::Block* block) {
           return topi::match_contraction(*block) || topi::slides_window(*block);
         });
}

int64_t typical_bytes(const Value& value) {
  constexpr double most = 0x1p40;  // Open dimensions would overflow.
  auto bytes = static_cast<double>(size_of(value.dtype));
  for (const tir::Expr& extent : value.shape) bytes *= static_cast<double>(topi::typical_size(extent));
  return static_cast<int64_t>(std::min(bytes, most));
}

/// By ValueId: whether it is in memory whatever the reverse sweep reads.
std::vector<bool> find_stored_values(const Graph& graph, size_t forward_nodes) {
  std::vector<bool> is_stored(graph.values.size(), true);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    for (const ValueId output : node.outputs) is_stored[output] = !is_computed(node);
    if (i < forward_nodes ? is_cheap(node) : takes_formulas(node)) continue;
    for (const ValueId input : node.inputs) is_stored[input] = true;
  }
  for (const Output& output : graph.outputs) is_stored[output.value] = true;
  return is_stored;
}

using Producers = std::unordered_map<ValueId, const Node*>;

/// The cut separates the later nodes from what cannot be repeated. Each value is an edge, with its cost as
/// capacity.
Producers choose_repeated_values(const Graph& graph, size_t forward_nodes) {
  const std::vector<bool> is_stored = find_stored_values(graph, forward_nodes);
  Producers repeatable;
  std::vector<int> repeated_nodes(graph.values.size());
  std::vector<bool> is_later(graph.values.size());
  const auto read = [](ValueId value) { return 2 * static_cast<size_t>(value); };
  const auto made = [&](ValueId value) { return read(value) + 1; };
  Network network(2 * graph.values.size());

  for (const Node& node : std::span(graph.nodes).first(forward_nodes)) {
    if (!is_cheap(node) || is_stored[node.outputs[0]]) continue;
    int count = 1;
    for (const ValueId input : node.inputs) count += repeated_nodes[input];
    if (count > most_repeated_nodes) continue;
    repeated_nodes[node.outputs[0]] = count;
    repeatable[node.outputs[0]] = &node;
    for (const ValueId input : node.inputs) network.connect(made(node.outputs[0]), read(input));
  }
  for (const Node& node : std::span(graph.nodes).subspan(forward_nodes)) {
    for (const ValueId input : node.inputs) {
      if (!is_later[input]) network.connect(network.source(), read(input));
    }
    for (const ValueId output : node.outputs) is_later[output] = true;
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const int64_t passes = is_stored[id] ? 1 : passes_if_stored_specially;
    network.connect(read(id), repeatable.contains(id) ? made(id) : network.sink(),
                    passes * typical_bytes(graph.values[id]));
  }
  const std::vector<bool> is_before_cut = network.minimum_cut();
  std::erase_if(repeatable, [&](const auto& entry) { return !is_before_cut[made(entry.first)]; });
  return repeatable;
}

void repeat_in(const Graph& graph, Node& reader, const Producers& repeated) {
  std::unordered_map<ValueId, tir::Tensor> tensors;
  std::vector<ValueId> inputs;
  Tensors placeholders;
  const std::function<Tensors(const Node&)> results_of = [&](const Node& node) {
    for (const ValueId input : node.inputs) {
      if (tensors.contains(input)) continue;
      if (!repeated.contains(input)) {
        inputs.push_back(input);
        placeholders.push_back(tensors[input] = placeholder_for(graph.values[input]));
        continue;
      }
      const tir::Tensor formula = results_of(*repeated.at(input))[0];
      tensors[input] = formula;
    }
    return call(*node.definition,
                map_to_vector(node.inputs, [&](ValueId input) { return tensors.at(input); }));
  };
  const Tensors results = results_of(reader);
  reader.inputs = inputs;
  define_node(reader, placeholders, results);
}

}  // namespace

void save_cheapest_values(Graph& graph, size_t forward_nodes) {
  const Producers repeated = choose_repeated_values(graph, forward_nodes);
  for (Node& node : std::span(graph.nodes).subspan(forward_nodes)) {
    if (std::ranges::any_of(node.inputs, [&](ValueId input) { return repeated.contains(input); }))
      repeat_in(graph, node, repeated);
  }
}

}  // namespace heddle::relay
