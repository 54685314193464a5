#include "relay/precision/precision.h"

#include <algorithm>
#include <map>

#include "relay/builder.h"
#include "relay/precision/choice.h"
#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::relay {
namespace {

using precision::Choice;
using precision::Dataflow;
using precision::TensorId;
using tir::Block;
using tir::Expr;
using tir::Indices;
using tir::Op;
using tir::Tensor;

Array converted(const Array& array, DType dtype, const Evaluator& evaluate) {
  const Tensor flat("weight", array.dtype(), {array.size()});
  const Tensor rounded =
      compute("round", flat.shape(), [&](const Indices& i) { return cast(dtype, flat(i)); });
  return evaluate(tir::make_func("round", {flat}, {rounded}), {array.reshaped({array.size()})})[0].reshaped(
      array.shape());
}

/// Each weight is freed as soon as it is converted, and those that were shared still are.
void round_weights(const Dataflow& flow, const Choice& choice, DType dtype, const Evaluator& evaluate) {
  std::map<std::pair<const void*, int64_t>, std::vector<Array*>> holders;
  for (TensorId tensor = 0; tensor < flow.values.size(); ++tensor) {
    Value* value = flow.values[tensor];
    if (value == nullptr || !value->constant || value->dtype != DType::f32 ||
        !choice.is_worth_rounding[tensor])
      continue;
    value->dtype = dtype;
    holders[{value->constant->data(), value->constant->size()}].push_back(&*value->constant);
    for (Array& shard : value->shards) holders[{shard.data(), shard.size()}].push_back(&shard);
  }
  for (const auto& [contents, arrays] : holders) {
    const Array rounded = converted(*arrays[0], dtype, evaluate);
    for (Array* array : arrays) *array = rounded.reshaped(array->shape());
  }
}

/// Defines one node again, for inputs that may have been rounded.
class Redefinition {
 public:
  Redefinition(const Dataflow::ComputedNode& computed, const Choice& choice, const Rounding& rounding)
      : computed_(computed), choice_(choice), rounding_(rounding) {}

  void apply() {
    Node& node = *computed_.node;
    std::vector<Value>& values = computed_.graph->values;
    const tir::Func& definition = *node.definition;
    Tensors inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back(tensors_[definition.inputs[i]] = placeholder_for(values[node.inputs[i]]));
    for (const Block* block : blocks_in(definition.body)) add_stage(*block);

    const auto is_changed = [&](const auto& entry) {
      return entry.first.dtype() != entry.second.dtype() || choice_.multiplies_rounded[id_of(entry.first)];
    };
    if (std::ranges::none_of(tensors_, is_changed)) return;
    const Tensors results =
        map_to_vector(definition.outputs, [&](const tir::Buffer& output) { return tensors_.at(output); });
    define_node(node, inputs, results);
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]].dtype = results[i].dtype();
  }

 private:
  TensorId id_of(const tir::Buffer& buffer) const { return computed_.tensors.at(buffer); }
  bool is_rounded(const tir::Buffer& buffer) const { return tensors_.at(buffer).dtype() != buffer.dtype(); }

  void add_stage(const Block& block) {
    const std::vector<tir::Buffer> written = written_buffers(block);
    const tir::Tuple formulas = formulas_of(block);
    const std::vector<tir::Var> spatial = vars_of(axes_of(block, tir::IterKind::spatial));
    const auto at = [&](const Indices& i) { return substitute(formulas, pair_up(spatial, i)); };
    const tir::Shape& shape = written[0].shape();
    const Tensors reduced =
        block.combiner
            ? reduce_tuple(block.name, shape, axes_of(block, tir::IterKind::reduction), *block.combiner, at)
            : Tensors();
    for (size_t part = 0; part < written.size(); ++part) {
      const bool rounds = should_round(block, written[part]);
      const auto element = [&](const Indices& i) {
        const Expr value = block.combiner ? reduced[part](i) : at(i)[part];
        return rounds ? cast(rounding_.dtype, value) : value;
      };
      tensors_[written[part]] = block.combiner && !rounds
                                    ? reduced[part]
                                    : compute(block.combiner ? "round" : block.name, shape, element);
    }
  }

  /// A conversion would cost a view its place in each of its readers' kernels, so those convert instead.
  bool should_round(const Block& block, const tir::Buffer& result) const {
    if (rounding_.only_weights || result.dtype() != DType::f32 || rounding_.dtype == DType::f32 ||
        !choice_.is_worth_rounding[id_of(result)])
      return false;
    return !precision::only_moves(block) || is_operand_of_own_product(result) ||
           std::ranges::any_of(read_buffers(block), [&](const auto& source) { return is_rounded(source); });
  }

  /// Such a copy is a tile in shared memory, where half the bytes will do.
  bool is_operand_of_own_product(const tir::Buffer& copy) const {
    return std::ranges::any_of(blocks_in(computed_.node->definition->body), [&](const Block* reader) {
      return choice_.multiplies_rounded[id_of(reader->assignments[0].target->buffer)] &&
             contains(read_buffers(*reader), copy);
    });
  }

  tir::Tuple formulas_of(const Block& block) const {
    const auto& [target, formula] = block.assignments[0];
    const TensorId result = id_of(target->buffer);
    if (choice_.multiplies_rounded[result])
      return {factor(formula->operands[0]) * factor(formula->operands[1])};
    if (precision::only_moves(block) && choice_.may_stay_rounded[result] && moves_rounded(formula) &&
        formula->reads_data)
      return {moved(formula)};
    return map_to_vector(block.assignments, [&](const tir::Assignment& part) { return widened(part.value); });
  }

  /// The formula over the new tensors, with each element in the type that it had.
  Expr widened(const Expr& formula) const {
    return rewrite(formula, [&](const Expr& part) {
      return part->op == Op::load ? cast(part->dtype, tensors_.at(part->buffer)(part->operands)) : part;
    });
  }

  Expr as_stored(const Expr& load) const {
    return tensors_.at(load->buffer)(
        map_to_vector(load->operands, [&](const Expr& index) { return widened(index); }));
  }

  Expr factor(const Expr& load) const {
    const Expr element = as_stored(load);
    if (rounding_.dtype == DType::f32) return tir::apply(Op::tf32, {element});
    return cast(DType::f32, rounding_.only_weights ? element : cast(rounding_.dtype, element));
  }

  bool moves_rounded(const Expr& movement) const {
    if (movement->op == Op::if_then_else)
      return moves_rounded(movement->operands[1]) && moves_rounded(movement->operands[2]);
    return movement->op == Op::constant ? movement->dtype == DType::f32 : is_rounded(movement->buffer);
  }

  Expr moved(const Expr& movement) const {
    const std::vector<Expr>& parts = movement->operands;
    if (movement->op == Op::if_then_else) return if_then_else(parts[0], moved(parts[1]), moved(parts[2]));
    return movement->op == Op::constant ? cast(rounding_.dtype, movement) : as_stored(movement);
  }

  const Dataflow::ComputedNode& computed_;
  const Choice& choice_;
  const Rounding& rounding_;
  tir::BufferMap tensors_;  ///< For each buffer of the old definition.
};

}  // namespace

void lower_precision(Graph& graph, const Rounding& rounding, const Evaluator& evaluate) {
  const Dataflow flow(graph);
  const bool is_tf32 = rounding.dtype == DType::f32;
  // TF32 has bf16's range, and more digits.
  const Choice choice = choose_what_to_round(flow, is_tf32 ? DType::bf16 : rounding.dtype);
  if (!is_tf32) round_weights(flow, choice, rounding.dtype, evaluate);
  for (const Dataflow::ComputedNode& node : flow.nodes) Redefinition(node, choice, rounding).apply();
}

}  // namespace heddle::relay
