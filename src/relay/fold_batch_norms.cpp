#include <unordered_map>
#include <utility>

#include "relay/builder.h"
#include "relay/passes.h"
#include "relay/uses.h"
#include "support/containers.h"
#include "topi/elementwise.h"
#include "topi/normalization.h"

namespace heddle::relay {
namespace {

using tir::Indices;
using tir::Tensor;

bool reads_constants_after_data(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId input) { return graph.values[input].constant.has_value(); });
}

bool offers(const Graph& graph, const Node& node, const char* attribute) {
  return node.attributes.contains(attribute) && node.inputs.size() >= 2 &&
         reads_constants_after_data(graph, node);
}

/// Appends `linear` and `norm` as one node, after the nodes that make its weights and bias.
class Folder {
 public:
  Folder(Graph& graph, const Node& linear, const Node& norm)
      : graph_(graph),
        linear_(linear),
        norm_(norm),
        epsilon_(std::get<double>(norm.attributes.at(attribute::batch_norm_epsilon))) {}

  void append() {
    Node folded = linear_;
    folded.inputs = {linear_.inputs[0], scaled_weights(), shifted_bias()};
    folded.outputs = norm_.outputs;
    folded.origins = concatenate(linear_.origins, norm_.origins);
    if (!has_bias()) {
      define_node(graph_, folded, [&](const Tensors& in) {
        return Tensors{topi::add_channel_bias(call(*linear_.definition, {in[0], in[1]})[0], in[2])};
      });
    }
    graph_.nodes.push_back(std::move(folded));
  }

 private:
  enum NormInput : uint8_t { data, scale, bias, mean, variance };

  bool has_bias() const { return linear_.inputs.size() == 3; }

  ValueId scaled_weights() {
    const int64_t axis = std::get<int64_t>(linear_.attributes.at(attribute::weight_channel_axis));
    return derive("scaled_weights", linear_.inputs[1], [&](const Tensors& in, const Tensor& factor) {
      const Tensor& weights = in[data];
      return compute("scaled_weights", weights.shape(), [&](const Indices& i) {
        return cast(weights.dtype(), cast(factor.dtype(), weights(i)) * factor(i[axis]));
      });
    });
  }

  ValueId shifted_bias() {
    const DType dtype = graph_.values[norm_.outputs[0]].dtype;
    return derive("shifted_bias", linear_.inputs.back(), [&](const Tensors& in, const Tensor& factor) {
      return compute("shifted_bias", factor.shape(), [&](const Indices& i) {
        const auto load = [&](const Tensor& vector) { return cast(factor.dtype(), vector(i)); };
        const tir::Expr centred = has_bias() ? load(in[data]) - load(in[mean]) : -load(in[mean]);
        return cast(dtype, centred * factor(i) + load(in[bias]));
      });
    });
  }

  /// A node over the norm's inputs, with `operand` in the place of its data.
  ValueId derive(const std::string& op, ValueId operand,
                 const std::function<Tensor(const Tensors&, const Tensor& factor)>& define) {
    Node node{.op = op, .inputs = norm_.inputs, .origins = norm_.origins};
    node.inputs[data] = operand;
    return add_node(graph_, std::move(node), [&](const Tensors& in) {
      return Tensors{define(in, topi::batch_norm_factor(in[scale], in[variance], epsilon_))};
    })[0];
  }

  Graph& graph_;
  const Node& linear_;
  const Node& norm_;
  double epsilon_;
};

}  // namespace

void fold_batch_norms(Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::unordered_map<ValueId, const Node*> norm_of;  // For values that nothing else reads.
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (const Node& node : nodes) {
    if (offers(graph, node, attribute::batch_norm_epsilon) && uses[node.inputs[0]] == 1)
      norm_of[node.inputs[0]] = &node;
  }
  std::vector<bool> is_folded(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto norm = nodes[i].outputs.empty() ? norm_of.end() : norm_of.find(nodes[i].outputs[0]);
    if (norm != norm_of.end() && offers(graph, nodes[i], attribute::weight_channel_axis)) {
      Folder(graph, nodes[i], *norm->second).append();
      is_folded[norm->second - nodes.data()] = true;
    } else if (!is_folded[i]) {
      graph.nodes.push_back(nodes[i]);
    }
  }
}

}  // namespace heddle::relay
