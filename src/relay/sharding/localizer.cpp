#include "relay/sharding/localizer.h"

#include "support/containers.h"
#include "tir/rewrite.h"
#include "topi/functions.h"
#include "topi/movement.h"

namespace heddle::relay::sharding {

using namespace tir;

/// A block's values in terms of a device's own iterators.
class Localizer::Formula {
 public:
  /// `local` has no entries for the iterators that stand for looked-up indices.
  Formula(Localizer& localizer, const Block& block, const std::vector<Axis>& iterators, const Pieces& pieces,
          Indices local)
      : localizer_(localizer),
        block_(block),
        iterators_(iterators),
        pieces_(pieces),
        local_(std::move(local)) {
    const size_t rank = block.assignments[0].target->operands.size();
    for (size_t i = 0; i < local_.size(); ++i) {
      const Expr index = local_[i] + localizer.emitter_.origin_of(pieces[i]);
      const Expr& size = iterators[i].extent;
      globals_[iterators[i].var] = index;
      if (!sticks_out(pieces[i], size)) continue;
      globals_[iterators[i].var] = topi::clamp(index, 0, size - 1);
      // Padding must add nothing to a reduction, and what it holds must not fail the run as a bad index.
      const auto is_checked = [](const tir::Assignment& assignment) {
        return checks_an_index(assignment.value);
      };
      if (i >= rank || std::ranges::any_of(block.assignments, is_checked))
        is_inside_ = is_inside_ && index >= 0 && index < size;
    }
    for (const Expr& load : loads_in(block)) redirect(load);
  }

  Tuple values() const {
    Tuple values;
    for (const auto& [target, value] : block_.assignments) {
      const Expr nothing =
          block_.combiner ? block_.combiner->identity[values.size()] : int_constant(value->dtype, 0);
      values.push_back(
          if_then_else(is_inside_, select(holds_element_, substitute(value, globals_), nothing), nothing));
    }
    return values;
  }

 private:
  void redirect(const Expr& load) {
    const Operand operand{load->buffer, map_to_vector(load->operands, [&](const Expr& index) {
                            return affine_form(index, iterators_);
                          })};
    const Pieces read = pieces_read(operand, pieces_);
    Indices indices = substitute(load->operands, globals_);
    for (size_t dim = 0; dim < indices.size(); ++dim) {
      if (!read[dim].axes.empty()) indices[dim] = index_in_piece(*operand.indices[dim], indices[dim]);
    }
    globals_[load] = localizer_.pieces_of(load->buffer, read)(indices);
  }

  Expr index_in_piece(const Affine& index, const Expr& global) {
    Expr local = 0;
    for (const auto& [iterator, coefficient] : index.terms) {
      const Piece& piece = pieces_[iterator];
      if (iterator >= local_.size())
        return look_up(global - localizer_.emitter_.origin_of(piece), piece.extent);
      local = local + (coefficient > 0 ? local_[iterator] : piece.extent - 1 - local_[iterator]) *
                          std::abs(coefficient);
    }
    return local;
  }

  /// Only the device that holds the element gives more than 0.
  Expr look_up(const Expr& index, const Expr& extent) {
    holds_element_ = holds_element_ && index >= 0 && index < extent;
    return topi::clamp(index, 0, extent - 1);
  }

  Localizer& localizer_;
  const Block& block_;
  const std::vector<Axis>& iterators_;
  const Pieces& pieces_;
  Indices local_;
  Substitution globals_;
  Expr is_inside_ = boolean(true);
  Expr holds_element_ = boolean(true);
};

Tensors Localizer::localize(const Stage& stage, const Assignment& assignment) {
  if (stage.kind != StageKind::reshape) return localize(*stage.block, stage.iterators, assignment.iterators);
  return {topi::reshape(fetch_(stage.operands[0].buffer, assignment.operands[0]),
                        shard_shape(extents_of(stage.iterators), assignment.result.dims))};
}

Tensors Localizer::localize(const Block& block, const std::vector<Axis>& iterators, const Pieces& pieces) {
  const size_t rank = block.assignments[0].target->operands.size();
  const Shape extents = map_to_vector(pieces, &Piece::extent);
  std::vector<Axis> reduced;
  for (size_t i = rank; i < block.iters.size(); ++i)
    reduced.push_back(make_axis(iterators[i].var->name, extents[i]));
  const auto terms = [&](const Indices& i) {
    return Formula(*this, block, iterators, pieces, concatenate(i, vars_of(reduced))).values();
  };
  const Shape shape = topi::subrange(extents, 0, rank);
  if (block.combiner) return reduce_tuple(block.name, shape, reduced, *block.combiner, terms);
  Tensors results;
  while (results.size() < block.assignments.size())
    results.push_back(compute(block.name, shape, [&](const Indices& i) { return terms(i)[results.size()]; }));
  return results;
}

Tensor Localizer::pieces_of(const Buffer& buffer, const Pieces& pieces) {
  const auto block = stages_.attached.find(buffer);
  if (block == stages_.attached.end()) return fetch_(buffer, pieces);
  for (const auto& [known, tensor] : attached_[buffer]) {
    if (known == pieces) return tensor;
  }
  const Tensor tensor = localize(*block->second, axes_of(*block->second), pieces)[0];
  return attached_[buffer].emplace_back(pieces, tensor).second;
}

}  // namespace heddle::relay::sharding
