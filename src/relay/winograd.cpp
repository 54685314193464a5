#include "relay/winograd.h"

#include <algorithm>
#include <map>

#include "relay/builder.h"
#include "relay/own_schedule.h"
#include "support/containers.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"
#include "topi/rules/winograd.h"

namespace heddle::relay {

using namespace tir;

namespace {

/// True of small integers, and of the halves and quarters in a hand-made filter.
bool has_few_bits(const Array& weights) {
  constexpr uint32_t low_bits = 0xffff;
  return std::ranges::all_of(weights.elements<uint32_t>(),
                             [](uint32_t bits) { return (bits & low_bits) == 0; });
}

Array transformed_filters(const topi::Filtering& filtering, const Array& weights, int64_t side,
                          const Evaluator& evaluate) {
  const Array coefficients = topi::filter_coefficients(side);
  const Tensors in{{"weights", DType::f32, to_shape(weights.shape())},
                   {"coefficients", DType::f32, to_shape(coefficients.shape())}};
  return evaluate(make_func("filters", in, {topi::transform_filters(filtering, in[0], in[1])}),
                  {weights, coefficients})[0];
}

/// The node's results, with the stage at `position` taken in tiles. The last input is the transformed
/// filters.
Tensors redefine(const Func& definition, size_t position, const topi::Filtering& filtering, Tensors inputs) {
  const Tensor transformed = inputs.back();
  inputs.pop_back();
  Func before = definition;
  before.outputs = {filtering.data->buffer, filtering.weights->buffer};
  const Tensors operands = call(before, inputs);

  Func after = definition;
  after.body.erase(after.body.begin() + position);
  after.inputs.push_back(written_buffers(*filtering.block)[0]);
  inputs.push_back(topi::filter_in_tiles(filtering, operands[0], operands[1], transformed));
  return call(after, inputs);
}

}  // namespace

bool use_winograd(Graph& graph, const Target& target, const Evaluator& evaluate) {
  // Nodes that read the same weights in the same way share their transform.
  std::map<std::pair<ValueId, std::string>, ValueId> transforms;
  bool is_used_inside = false;
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) is_used_inside |= use_winograd(region, target, evaluate);
    if (!is_open(node)) continue;
    const std::shared_ptr<const Func> definition = node.definition;
    const std::vector<const Block*> blocks = blocks_in(definition->body);
    const auto is_product = [](const Block* block) { return topi::match_contraction(*block).has_value(); };
    if (std::ranges::count_if(blocks, is_product) != 1) continue;
    const size_t position = std::ranges::find_if(blocks, is_product) - blocks.begin();
    const auto filtering = topi::match_filtering(*blocks[position]);
    const auto input = filtering ? index_of(definition->inputs, filtering->weights->buffer) : std::nullopt;
    if (!input) continue;
    const Value weights = graph.values[node.inputs[*input]];
    const auto side = topi::winograd_tile_side(*filtering, target);
    if (!side || !weights.constant || !weights.shards.empty() || has_few_bits(*weights.constant)) continue;

    const std::string form = to_text(filtering->weights) + std::to_string(*side);
    const auto [entry, is_new] = transforms.try_emplace({node.inputs[*input], form});
    if (is_new) {
      entry->second = add_constant(graph, weights.name + ".winograd",
                                   transformed_filters(*filtering, *weights.constant, *side, evaluate));
    }
    node.inputs.push_back(entry->second);
    define_node(graph, node,
                [&](const Tensors& in) { return redefine(*definition, position, *filtering, in); });
  }
  return is_used_inside || !transforms.empty();
}

}  // namespace heddle::relay
