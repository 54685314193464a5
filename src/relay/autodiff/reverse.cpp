// Reverse mode: the adjoints of the active nodes follow all the nodes, last first.

#include <unordered_set>
#include <utility>

#include "relay/autodiff/control_flow.h"
#include "relay/autodiff/overrides.h"
#include "relay/autodiff/reads.h"
#include "relay/autodiff/recomputation.h"
#include "relay/autodiff/saving.h"
#include "relay/autodiff/terms.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "topi/elementwise.h"

namespace heddle::relay {

using tir::Expr;
using tir::Op;
using tir::Tensor;

namespace {

/// Reads what a padding stage pads, so that no adjoint is computed for the margins.
tir::Adjoint through_padding(tir::Adjoint read) {
  const auto& definition = read.leaf->buffer->definition;
  if (!definition || definition->combiner || definition->values[0]->op != Op::if_then_else) return read;
  const std::vector<Expr> parts =
      substitute(definition->values[0]->operands, pair_up(vars_of(definition->spatial), read.leaf->operands));
  if (parts[1]->op != Op::load || parts[2]->op != Op::constant || parts[0]->reads_data ||
      definition->values.size() > 1)
    return read;
  return {parts[1], concatenate(read.guards, {parts[0]}), read.value};
}

/// Adjoints of 16-bit floats are summed in float32, and rounded once.
Expr unrounded(const Expr& value) {
  const bool is_rounded =
      is_half(value->dtype) && value->op == Op::cast && value->operands[0]->dtype == DType::f32;
  return is_rounded ? value->operands[0] : topi::widen(value);
}

class ReverseSweep {
 public:
  explicit ReverseSweep(Graph& graph) : graph_(graph), stages_(graph) {}

  /// Cuts the active nodes into stages, and notes which values vary.
  void record(const Derivative& derivative) {
    const std::vector<bool> is_useful = find_useful_values(graph_, derivative.of);
    for (const ValueId value : derivative.wrt) varying_.insert(stages_.tensor(value));
    const auto varies = [&](ValueId value) { return varying_.contains(stages_.tensor(value)); };
    for (Node& node : std::exchange(graph_.nodes, {})) {
      tir::Differentiation activity = activity_of(node, varies, is_useful);
      if (activity.wrt.empty() || activity.of.empty()) {
        graph_.nodes.push_back(std::move(node));
        continue;
      }
      Entry& entry = tape_.emplace_back(Entry{std::move(node), std::move(activity)});
      differentiating(entry.node, [&] { record(entry); });
    }
  }

  std::vector<ValueId> play_back(const Derivative& derivative, const std::vector<ValueId>& cotangents) {
    stages_.attribute_to({});
    for (size_t i = 0; i < cotangents.size(); ++i)
      add_to(stages_.tensor(derivative.of[i]), stages_.tensor(cotangents[i]));
    for (size_t i = tape_.size(); i-- > 0;) differentiating(tape_[i].node, [&] { play_back(tape_[i]); });
    stages_.attribute_to({});
    return map_to_vector(stages_.tensors(derivative.wrt), [&](const Tensor& source) {
      return stages_.store(adjoints_.contains(source) ? adjoints_.at(source) : zeros_like(source));
    });
  }

 private:
  struct Entry {
    Node node;
    tir::Differentiation activity;
    std::optional<Override> written;
    Tapes tapes;
    Tensors results;  ///< As definitions, if its derivative comes from those.
  };

  bool varies(const Expr& leaf) const { return varying_.contains(leaf->buffer); }

  void record(Entry& entry) {
    const Node& node = entry.node;
    entry.written = find_override(graph_, node);
    if (entry.written || !is_computed(node)) {
      stages_.attribute_to(node.origins);
      if (node.as<Loop>()) {
        entry.tapes = append_loop_with_tapes(stages_, node);
      } else {
        graph_.nodes.push_back(node);
      }
      for (const ValueId output : pick(node.outputs, entry.activity.of))
        varying_.insert(stages_.tensor(output));
      return;
    }
    entry.results = stages_.append_in_stages(node);
    for (const Tensor& stage : stages_of(pick(entry.results, entry.activity.of))) {
      const auto has_active_leaf = [&](const Term& term) {
        return !active_leaves(term.value, [&](const Expr& leaf) { return varies(leaf); }).empty();
      };
      if (!std::ranges::any_of(terms_of(stage), has_active_leaf)) continue;
      varying_.insert(stage);
      if (contains(entry.results, stage)) varying_.insert(stages_.stored(stage));
    }
  }

  void play_back(const Entry& entry) {
    const Node& node = entry.node;
    const Tensors outputs = stages_.tensors(node.outputs);
    tir::Differentiation activity = entry.activity;
    std::erase_if(activity.of, [&](size_t i) { return !adjoints_.contains(outputs[i]); });
    if (activity.of.empty()) return;
    const Tensors given =
        map_to_vector(pick(outputs, activity.of), [&](const Tensor& output) { return adjoints_.at(output); });
    stages_.attribute_to(node.origins);

    Tensors found;
    if (node.as<Branch>()) {
      found = append_reversed_branch(stages_, node, activity, given);
    } else if (node.as<Loop>()) {
      found = append_reversed_loop(stages_, node, entry.tapes, activity, given);
    } else if (entry.written) {
      found = {entry.written->reverse(outputs[0], given[0])};
    } else if (is_computed(node)) {
      pass_through_stages(pick(entry.results, activity.of), given);
    } else {
      found = stages_.append_procedure(tir::vjp(procedure_of(node), activity),
                                       concatenate(stages_.tensors(node.inputs), given));
    }
    for (size_t i = 0; i < found.size(); ++i) add_to(stages_.tensor(node.inputs[activity.wrt[i]]), found[i]);
  }

  void pass_through_stages(const Tensors& results, const Tensors& given) {
    for (size_t i = 0; i < results.size(); ++i) add_to(results[i], given[i]);
    const Tensors all = stages_of(results);
    for (size_t i = all.size(); i-- > 0;) {
      if (adjoints_.contains(all[i])) pass_through(all[i], adjoints_.extract(all[i]).mapped());
    }
  }

  void pass_through(const Tensor& stage, const Tensor& adjoint) {
    const tir::Definition& definition = *stage->definition;
    const std::vector<tir::Axis> axes = concatenate(definition.spatial, definition.reduced);
    if (topi::is_empty(extents_of(axes))) return;
    Tensors sources;
    std::unordered_map<Tensor, std::vector<tir::Adjoint>> reads;
    for (const Term& term : terms_of(stage)) {
      const Expr seed = cast(term.value->dtype, term.scale(adjoint(vars_of(definition.spatial))));
      for (tir::Adjoint read :
           adjoints_of(term.value, seed, [&](const Expr& leaf) { return varies(leaf); })) {
        read.value = unrounded(reusing_result(stage, read.value));
        if (definition.combiner) read = through_padding(std::move(read));
        push_unique(sources, read.leaf->buffer);
        reads[read.leaf->buffer].push_back(read);
      }
    }
    for (const Tensor& source : sources) {
      if (!topi::is_empty(source.shape()))
        add_to(source, adjoint_of_reads(stages_, stage.name() + "_grad", axes, reads.at(source)));
    }
  }

  /// The adjoints of values are stored as they grow. Those of a node's inner stages may stay formulas.
  void add_to(const Tensor& source, const Tensor& part) {
    const Tensor share = source->definition ? part : stages_.stored(part);
    const auto [entry, is_first] = adjoints_.try_emplace(source, share);
    if (!is_first) entry->second = stages_.stored(accumulate(entry->second, share));
  }

  Graph& graph_;
  Stages stages_;
  std::vector<Entry> tape_;
  std::unordered_set<Tensor> varying_;  ///< Values and stages.
  std::unordered_map<Tensor, Tensor> adjoints_;
};

}  // namespace

std::vector<ValueId> add_gradients(Graph& graph, const Derivative& derivative,
                                   const std::vector<ValueId>& cotangents, bool recomputes) {
  pass_into_regions(graph, derivative.wrt);
  refuse_quantization(graph, derivative);
  ReverseSweep sweep(graph);
  sweep.record(derivative);
  const size_t forward_nodes = graph.nodes.size();
  std::vector<ValueId> gradients = sweep.play_back(derivative, cotangents);
  save_cheapest_values(graph, forward_nodes);
  if (recomputes) recompute_between_checkpoints(graph, forward_nodes);
  return gradients;
}

}  // namespace heddle::relay
