#include "importer/known_values.h"

#include <set>

#include "importer/context.h"
#include "importer/limits.h"
#include "relay/printer.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/integer_form.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "tir/scalar.h"

namespace heddle::importer {
namespace {

using relay::ValueId;
using tir::Expr;

/// For one stage of one node. Shape arithmetic stays far below it.
constexpr int64_t most_steps = 1 << 18;

int64_t step_count(const tir::Shape& shape) {
  const Expr count = simplify(element_count(shape));
  if (!count.as_int()) fail("it is computed from {} elements, a number that is not fixed", to_text(count));
  if (count.int_value() > most_steps)
    fail("it takes {} steps to compute, and the limit is {}", count.int_value(), most_steps);
  return count.int_value();
}

/// Runs the blocks of an unscheduled function.
class BlockRunner {
 public:
  using Reader = std::function<Expr(int64_t position)>;

  void bind(const tir::Buffer& buffer, Reader reader) { inputs_[buffer] = std::move(reader); }
  const std::vector<Expr>& result(const tir::Buffer& buffer) const { return results_.at(buffer); }

  void run(const tir::Block& block) {
    const std::vector<tir::Axis> spatial = axes_of(block, tir::IterKind::spatial);
    const std::vector<tir::Axis> reduced = axes_of(block, tir::IterKind::reduction);
    step_count(extents_of(axes_of(block)));
    const int64_t elements = step_count(extents_of(spatial));
    const int64_t terms = step_count(extents_of(reduced));
    for (const tir::Buffer& buffer : written_buffers(block)) results_[buffer] = {};
    for (int64_t position = 0; position < elements; ++position) {
      move_to(spatial, position);
      std::vector<Expr> tuple = block.combiner ? block.combiner->identity : values(block);
      for (int64_t term = 0; block.combiner && term < terms; ++term) {
        move_to(reduced, term);
        tuple = (*block.combiner)(tuple, values(block));
        require_modest_formula("its result", tuple[0]);
      }
      for (size_t i = 0; i < tuple.size(); ++i) {
        const Expr element = integer_form(tuple[i]);
        require_modest_formula("its result", element);
        results_[block.assignments[i].target->buffer].push_back(element);
      }
    }
  }

 private:
  void move_to(const std::vector<tir::Axis>& axes, int64_t position) {
    const tir::Indices indices = unflatten_index(position, extents_of(axes));
    for (size_t i = 0; i < axes.size(); ++i) iterators_[axes[i].var] = indices[i];
  }

  std::vector<Expr> values(const tir::Block& block) const {
    return map_to_vector(block.assignments, [&](const tir::Assignment& assignment) {
      const Expr value = rewrite(substitute(assignment.value, iterators_), [&](const Expr& part) {
        return part->op == tir::Op::load ? read(part) : part;
      });
      if (!loads_in(value).empty()) fail("an index is out of range, or depends on a dimension that is open");
      return value;
    });
  }

  /// A load that is out of bounds stays, for the condition that guards it to drop.
  Expr read(const Expr& load) const {
    const tir::Shape& shape = load->buffer.shape();
    const tir::Indices indices = tir::Analyzer().simplify(load->operands);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((indices[axis] >= 0 && indices[axis] < shape[axis]).as_int() != 1) return load;
    }
    const int64_t position = flatten_indices(indices, shape).int_value();
    const auto input = inputs_.find(load->buffer);
    return input != inputs_.end() ? input->second(position) : result(load->buffer)[position];
  }

  tir::Substitution iterators_;
  std::unordered_map<tir::Buffer, Reader> inputs_;
  std::unordered_map<tir::Buffer, std::vector<Expr>> results_;
};

}  // namespace

std::vector<Expr> KnownValues::elements(ValueId value) {
  return with_context(fmt::format("\"{}\" must be known at compile time", graph_.values[value].name), [&] {
    index_new_nodes();
    if (const auto obstacle = obstacle_to(value)) {
      fail("it depends on the contents of {}\"{}\"", contains(graph_.inputs, *obstacle) ? "input " : "",
           graph_.values[*obstacle].name);
    }
    for (const size_t index : pending_nodes(value)) {
      const relay::Node& node = graph_.nodes[index];
      with_context(describe(node), [&] { run(node); });
    }
    std::vector<Expr> all(step_count(graph_.values[value].shape));
    for (int64_t position = 0; position < std::ssize(all); ++position)
      all[position] = element(value, position);
    return all;
  });
}

std::optional<std::vector<Expr>> KnownValues::find(ValueId value) try {
  index_new_nodes();
  return obstacle_to(value) ? std::nullopt : std::optional(elements(value));
} catch (const Error&) {
  return std::nullopt;
}

const relay::Node* KnownValues::producer_of(ValueId value) {
  index_new_nodes();
  const auto found = producers_.find(value);
  if (found == producers_.end() || found->second >= graph_.nodes.size()) return nullptr;
  const relay::Node& node = graph_.nodes[found->second];
  return contains(node.outputs, value) ? &node : nullptr;
}

void KnownValues::index_new_nodes() {
  for (; indexed_nodes_ < graph_.nodes.size(); ++indexed_nodes_) {
    const relay::Node& node = graph_.nodes[indexed_nodes_];
    std::optional<ValueId> obstacle;
    for (const ValueId input : node.inputs) obstacle = obstacle ? obstacle : obstacle_to(input);
    const bool can_run = !obstacle && is_computed(node);
    for (const ValueId output : node.outputs) {
      producers_[output] = indexed_nodes_;
      if (!can_run) obstacles_[output] = obstacle.value_or(output);
    }
  }
}

std::optional<ValueId> KnownValues::obstacle_to(ValueId value) const {
  if (graph_.values[value].constant) return std::nullopt;
  if (const auto found = obstacles_.find(value); found != obstacles_.end()) return found->second;
  return producers_.contains(value) ? std::nullopt : std::optional(value);
}

std::vector<size_t> KnownValues::pending_nodes(ValueId value) const {
  std::set<size_t> pending;
  for (std::vector<ValueId> wanted = {value}; !wanted.empty();) {
    const ValueId id = wanted.back();
    wanted.pop_back();
    if (graph_.values[id].constant || computed_.contains(id)) continue;
    const size_t producer = producers_.at(id);
    if (pending.insert(producer).second)
      wanted = concatenate(std::move(wanted), graph_.nodes[producer].inputs);
  }
  return {pending.begin(), pending.end()};
}

void KnownValues::run(const relay::Node& node) {
  const tir::Func& func = *node.definition;
  BlockRunner runner;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    runner.bind(func.inputs[i], [&, i](int64_t position) { return element(node.inputs[i], position); });
  for (const tir::Block* block : blocks_in(func.body)) runner.run(*block);
  for (size_t i = 0; i < node.outputs.size(); ++i)
    computed_[node.outputs[i]] = runner.result(func.outputs[i]);
}

Expr KnownValues::element(ValueId value, int64_t position) const {
  if (const std::optional<Array>& constant = graph_.values[value].constant)
    return tir::constant(constant->dtype(), tir::read_scalar(*constant, position));
  return computed_.at(value)[position];
}

std::vector<std::vector<Expr>> run_on_elements(const tir::Func& func,
                                               const std::vector<std::vector<Expr>>& inputs) {
  BlockRunner runner;
  for (size_t i = 0; i < inputs.size(); ++i)
    runner.bind(func.inputs[i], [&, i](int64_t position) { return inputs[i][position]; });
  for (const tir::Block* block : blocks_in(func.body)) runner.run(*block);
  return map_to_vector(func.outputs, [&](const tir::Buffer& output) { return runner.result(output); });
}

}  // namespace heddle::importer
