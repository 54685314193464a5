#include "driver/in_place.h"

#include "driver/order.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::driver {

using namespace tir;
using relay::Graph;
using relay::Node;
using relay::ValueId;

namespace {

/// Whether the node's result holds the same bytes as its one input, when both are row-major.
bool is_reshape(const Func& definition) {
  const std::vector<const Block*> blocks = blocks_in(definition.body);
  if (definition.inputs.size() != 1 || blocks.size() != 1 || blocks[0]->combiner) return false;
  const auto& [target, value] = blocks[0]->assignments[0];
  if (value->op != Op::load) return false;
  const Shape& from = value->buffer.shape();
  const Shape& to = target->buffer.shape();
  const Analyzer known(axes_of(*blocks[0]));
  const Expr position = flatten_indices(target->operands, to);
  return known.can_prove(eq(element_count(from), element_count(to))) &&
         (known.can_prove(eq(flatten_indices(value->operands, from), position)) ||
          known.simplify(value->operands) == known.simplify(unflatten_index(position, from)));
}

/// Whether the block visits each element once: no loop repeats it, and on a GPU no group of threads does.
bool runs_once(const Body& body, const Block& block) {
  bool is_once = true;
  bool has_grid = false;
  bool has_threads = false;
  walk(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr) return;
    has_grid |= loop->kind >= LoopKind::blocks;
    if (!contains(blocks_in(loop->body), &block)) return;
    has_threads |= loop->kind == LoopKind::thread_x;
    is_once &= loop->extent.as_int() == 1 || feeds(loop->var, block, IterKind::spatial);
  });
  return is_once && has_threads == has_grid;
}

/// Whether only the assignment that writes an element of the result reads that element of the input.
bool reads_just_before_writing(const Func& scheduled, const Buffer& input) {
  const Buffer& result = scheduled.outputs[0];
  if (input.dtype() != result.dtype() || input.shape() != result.shape()) return false;
  std::vector<const Block*> blocks = blocks_in(scheduled.body);
  std::erase_if(blocks, [&](const Block* block) {
    return !contains(read_buffers(*block), input) && !contains(written_buffers(*block), result);
  });
  if (blocks.size() != 1 || blocks[0]->combiner || blocks[0]->assignments.size() != 1) return false;
  const auto& [target, value] = blocks[0]->assignments[0];
  const Analyzer known(axes_of(*blocks[0]));
  const auto is_aligned = [&](const Expr& load) {
    return load->buffer != input || known.simplify(load->operands) == known.simplify(target->operands);
  };
  return std::ranges::all_of(loads_in(value), is_aligned) && runs_once(scheduled.body, *blocks[0]);
}

Func with_result_over(Func func, size_t input) {
  const BufferMap same{{func.inputs[input], func.outputs[0]}};
  map_exprs(func.body, [&](const Expr& expr) { return replace_buffers(expr, same); });
  func.inputs.erase(func.inputs.begin() + static_cast<ptrdiff_t>(input));
  return func;
}

/// Which values of one graph or region a result may replace.
class Ownership {
 public:
  Ownership(const Graph& graph, const Node* owner)
      : last_reader_(graph.values.size()),
        is_result_(graph.values.size()),
        replaces_(replaced_inputs(graph, owner)) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) last_reader_[input] = &node;
      for (const ValueId output : node.outputs) is_result_[output] = true;
    }
    for (const relay::Output& output : graph.outputs) last_reader_[output.value] = nullptr;
  }

  bool may_overwrite(const Node& node, size_t input) const {
    const ValueId value = node.inputs[input];
    if (last_reader_[value] != &node || std::ranges::count(node.inputs, value) != 1) return false;
    const auto replaced = replaces_.find(node.outputs[0]);
    return replaced != replaces_.end() ? replaced->second == value : is_result_[value];
  }

 private:
  std::vector<const Node*> last_reader_;
  std::vector<bool> is_result_;
  std::unordered_map<ValueId, ValueId> replaces_;
};

class Chooser {
 public:
  Chooser(const relay::Kernels& kernels, bool reuse_storage)
      : kernels_(kernels), reuse_storage_(reuse_storage) {}

  void add(const Graph& graph, const Node* owner) {
    const Ownership ownership(graph, owner);
    for (const Node& node : graph.nodes) {
      for (const Graph& region : node.regions) add(region, &node);
      if (node.definition) calls_.of_node[&node] = call_for(node, ownership);
    }
  }

  Calls take() { return std::move(calls_); }

 private:
  enum class Reuse : uint8_t { none, in_place, view };

  Call call_for(const Node& node, const Ownership& ownership) {
    const size_t kernel = kernels_.of_node.at(&node);
    if (node.as<relay::Update>()) return {func_for(kernel, std::nullopt), node.inputs.size() - 1};
    for (size_t input = 0; reuse_storage_ && node.outputs.size() == 1 && input < node.inputs.size();
         ++input) {
      if (!ownership.may_overwrite(node, input)) continue;
      const auto [entry, is_new] = reuses_.try_emplace({kernel, input});
      if (is_new) entry->second = reuse_of(node, kernels_.distinct[kernel], input);
      if (entry->second == Reuse::view) return {.overwritten = input};
      if (entry->second == Reuse::in_place) return {func_for(kernel, input), input};
    }
    return {func_for(kernel, std::nullopt)};
  }

  /// Scheduled functions speak of elements as they are stored, so layouts need no check of their own.
  static Reuse reuse_of(const Node& node, const schedule::Schedule& s, size_t input) {
    if (!is_computed(node)) return Reuse::none;
    const Func& func = s.func();
    if (s.layout_of(func.inputs[input].name()).empty() && s.layout_of(func.outputs[0].name()).empty() &&
        is_reshape(*node.definition))
      return Reuse::view;
    return reads_just_before_writing(func, func.inputs[input]) ? Reuse::in_place : Reuse::none;
  }

  size_t func_for(size_t kernel, std::optional<size_t> overwritten) {
    const auto [entry, is_new] = funcs_.try_emplace({kernel, overwritten}, calls_.funcs.size());
    if (is_new) {
      const Func& scheduled = kernels_.distinct[kernel].func();
      Func& func =
          calls_.funcs.emplace_back(overwritten ? with_result_over(scheduled, *overwritten) : scheduled);
      if (const int variant = variants_[kernel]++; variant > 0) func.name += "_v" + std::to_string(variant);
    }
    return entry->second;
  }

  const relay::Kernels& kernels_;
  bool reuse_storage_;
  Calls calls_;
  std::map<std::pair<size_t, size_t>, Reuse> reuses_;  ///< By kernel and input.
  std::map<std::pair<size_t, std::optional<size_t>>, size_t> funcs_;
  std::map<size_t, int> variants_;
};

}  // namespace

Calls choose_calls(const Graph& graph, const relay::Kernels& kernels, bool reuse_storage) {
  Chooser chooser(kernels, reuse_storage);
  chooser.add(graph, nullptr);
  return chooser.take();
}

}  // namespace heddle::driver
