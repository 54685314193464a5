// Forward mode: each active node is followed by the tangents of its stages.

#include <utility>

#include "relay/autodiff/control_flow.h"
#include "relay/autodiff/overrides.h"
#include "relay/autodiff/terms.h"
#include "relay/regions.h"
#include "support/containers.h"
#include "tir/autodiff/derivatives.h"

namespace heddle::relay {

using tir::Expr;
using tir::Tensor;

namespace {

class ForwardSweep {
 public:
  explicit ForwardSweep(Graph& graph) : graph_(graph), stages_(graph) {}

  std::vector<ValueId> run(const Derivative& derivative, const std::vector<ValueId>& tangents) {
    const std::vector<bool> is_useful = find_useful_values(graph_, derivative.of);
    for (size_t i = 0; i < tangents.size(); ++i)
      tangents_[stages_.tensor(derivative.wrt[i])] = stages_.tensor(tangents[i]);
    const auto varies = [&](ValueId value) { return tangents_.contains(stages_.tensor(value)); };
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const tir::Differentiation activity = activity_of(node, varies, is_useful);
      if (activity.wrt.empty() || activity.of.empty()) {
        graph_.nodes.push_back(std::move(node));
      } else {
        differentiating(node, [&] { append(node, activity); });
      }
    }
    stages_.attribute_to({});
    return stages_.store(tangents_of(derivative.of));
  }

 private:
  void append(const Node& node, const tir::Differentiation& activity) {
    stages_.attribute_to(node.origins);
    const Tensors outputs = stages_.tensors(pick(node.outputs, activity.of));
    const Tensors given = tangents_of(pick(node.inputs, activity.wrt));
    Tensors found;
    if (node.as<Branch>()) {
      found = append_branch_with_tangents(stages_, node, activity, given);
    } else if (node.as<Loop>()) {
      found = append_loop_with_tangents(stages_, node, activity, given);
    } else if (writes_row(node)) {
      found = {append_row_update(node)};
    } else if (const auto written = find_override(graph_, node)) {
      graph_.nodes.push_back(node);
      found = {written->forward(outputs[0], given[0])};
    } else if (is_computed(node)) {
      append_stages(pick(stages_.append_in_stages(node), activity.of));
    } else {
      graph_.nodes.push_back(node);
      found = stages_.append_procedure(tir::jvp(procedure_of(node), activity),
                                       concatenate(stages_.tensors(node.inputs), given));
    }
    for (size_t i = 0; i < found.size(); ++i) tangents_[outputs[i]] = stages_.stored(found[i]);
  }

  /// Writing a row is linear, so the same update serves the tangents.
  Tensor append_row_update(Node node) {
    graph_.nodes.push_back(node);
    node.inputs = stages_.store(tangents_of(node.inputs));
    return stages_.tensor(add_node(graph_, std::move(node))[0]);
  }

  Tensors tangents_of(const std::vector<ValueId>& values) {
    return map_to_vector(stages_.tensors(values), [&](const Tensor& value) {
      return tangents_.contains(value) ? tangents_.at(value) : zeros_like(value);
    });
  }

  void append_stages(const Tensors& results) {
    for (const Tensor& stage : stages_of(results)) {
      const std::optional<Tensor> tangent = tangent_of_stage(stage);
      if (!tangent) continue;
      tangents_[stage] = *tangent;
      if (contains(results, stage)) tangents_[stages_.stored(stage)] = stages_.stored(*tangent);
    }
  }

  std::optional<Tensor> tangent_of_stage(const Tensor& stage) const {
    const tir::Definition& definition = *stage->definition;
    std::optional<Tensor> total;
    const auto add = [&](const Term& term, const std::vector<Expr>& leaves) {
      const Expr change = tangent_of(term.value, [&](const Expr& leaf) {
        return contains(leaves, leaf) ? tangents_.at(leaf->buffer)(leaf->operands) : Expr();
      });
      if (!change.defined()) return;
      const Tensor part = sum_stage(stage.name() + "_tangent", definition.spatial, definition.reduced,
                                    term.scale(reusing_result(stage, change)));
      total = total ? accumulate(*total, part) : part;
    };
    for (const Term& term : terms_of(stage)) {
      const std::vector<Expr> leaves =
          active_leaves(term.value, [&](const Expr& leaf) { return tangents_.contains(leaf->buffer); });
      if (!definition.combiner || !is_product_of_loads(term.value)) {
        add(term, leaves);
        continue;
      }
      // With a sum for each factor, a contraction gives contractions.
      for (const Expr& leaf : leaves) add(term, {leaf});
    }
    return total;
  }

  Graph& graph_;
  Stages stages_;
  std::unordered_map<Tensor, Tensor> tangents_;  ///< Of the values and stages that vary.
};

}  // namespace

std::vector<ValueId> add_tangents(Graph& graph, const Derivative& derivative,
                                  const std::vector<ValueId>& tangents) {
  pass_into_regions(graph, derivative.wrt);
  refuse_quantization(graph, derivative);
  return ForwardSweep(graph).run(derivative, tangents);
}

}  // namespace heddle::relay
