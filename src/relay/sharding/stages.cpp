#include "relay/sharding/stages.h"

#include <unordered_set>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::relay::sharding {

using namespace tir;

namespace {

/// The load, if that is all that the block computes.
const Expr* only_load(const Block& block) {
  const Expr& value = block.assignments[0].value;
  return !block.combiner && block.assignments.size() == 1 && value->op == Op::load ? &value : nullptr;
}

Stage stage_reading(const Block& block, const std::vector<Expr>& loads) {
  Stage stage{.block = &block, .iterators = axes_of(block, IterKind::spatial)};
  stage.rank = stage.iterators.size();
  stage.iterators = concatenate(std::move(stage.iterators), axes_of(block, IterKind::reduction));
  if (const Expr* load = only_load(block)) {
    for (size_t dim = 0; dim < (*load)->operands.size(); ++dim) {
      const Expr& index = (*load)->operands[dim];
      if (index->op == Op::checked_index && std::ranges::count((*load)->operands, index) == 1)
        stage.iterators.push_back({index, (*load)->buffer.shape()[dim]});
    }
  }
  for (const Expr& load : loads) {
    stage.operands.push_back({load->buffer, map_to_vector(load->operands, [&](const Expr& index) {
                                return affine_form(index, stage.iterators);
                              })});
  }
  return stage;
}

/// The iterators that the operand follows, if it is only transposed or broadcast.
std::optional<std::vector<size_t>> followed_iterators(const Stage& stage, const Operand& operand) {
  std::vector<size_t> followed;
  for (size_t dim = 0; dim < operand.indices.size(); ++dim) {
    const std::optional<Affine>& index = operand.indices[dim];
    if (stage.is_direct(operand, dim) && !contains(followed, index->terms[0].iterator)) {
      followed.push_back(index->terms[0].iterator);
    } else if (!index || !index->terms.empty() || operand.buffer.shape()[dim].as_int() != 1) {
      return std::nullopt;
    }
  }
  return followed;
}

bool keeps_row_major_order(const Stage& stage, const Expr& load) {
  const Shape shape = extents_of(stage.iterators);
  const Analyzer known(stage.iterators);
  const Expr moved = flatten_indices(load->operands, load->buffer.shape()) -
                     flatten_indices(vars_of(stage.iterators), shape);
  return known.can_prove(eq(element_count(shape), element_count(load->buffer.shape()))) &&
         known.simplify(moved).as_int() == 0;
}

StageKind kind_of(const Stage& stage) {
  if (stage.iterators.size() > stage.rank) return StageKind::other;
  if (const Expr* load = only_load(*stage.block); load != nullptr && stage.operands.size() == 1) {
    const auto followed = followed_iterators(stage, stage.operands[0]);
    if (followed && followed->size() == stage.rank && followed->size() == (*load)->operands.size())
      return std::ranges::is_sorted(*followed) ? StageKind::elementwise : StageKind::transpose;
    if (keeps_row_major_order(stage, *load)) return StageKind::reshape;
    return followed ? StageKind::broadcast : StageKind::other;
  }
  const bool is_elementwise = std::ranges::all_of(stage.operands, [&](const Operand& operand) {
    const auto followed = followed_iterators(stage, operand);
    return followed && std::ranges::is_sorted(*followed);
  });
  return is_elementwise ? StageKind::elementwise : StageKind::other;
}

bool only_shifts(const Stage& stage) {
  const auto is_shift = [](const std::optional<Affine>& index) {
    return index && index->terms.size() == 1 && index->terms[0].coefficient == 1;
  };
  return !stage.block->combiner && stage.operands.size() == 1 &&
         std::ranges::all_of(stage.operands[0].indices, is_shift);
}

class StageFinder {
 public:
  explicit StageFinder(const Func& func) : func_(func) {
    const std::vector<const Block*> blocks = blocks_in(func.body);
    for (const Block* block : blocks.size() > 1 ? blocks : std::vector<const Block*>()) {
      for (const Buffer& buffer : read_buffers(*block)) {
        if (only_load(*block) != nullptr) moved_.insert(buffer);
        if (block->combiner) reduced_.insert(buffer);
      }
    }
    for (const Block* block : blocks) add(*block);
  }

  Stages take() { return std::move(stages_); }

 private:
  void add(const Block& block) {
    std::vector<Expr> loads = loads_behind(block);
    Stage stage = stage_reading(block, loads);
    stage.kind = kind_of(stage);
    if (!is_attached(stage)) return stages_.list.push_back(std::move(stage));
    const Buffer& result = block.assignments[0].target->buffer;
    stages_.attached[result] = &block;
    attached_loads_[result] = std::move(loads);
  }

  bool is_attached(const Stage& stage) const {
    const Buffer& result = stage.block->assignments[0].target->buffer;
    if (stage.block->assignments.size() != 1 || contains(func_.outputs, result) || moved_.contains(result))
      return false;
    return stage.kind == StageKind::elementwise || (reduced_.contains(result) && only_shifts(stage));
  }

  /// What the block reads, through attached blocks: results of stages first, then inputs in their order.
  std::vector<Expr> loads_behind(const Block& block) const {
    std::vector<Expr> loads;
    for (const Expr& load : loads_in(block)) {
      const auto attached = stages_.attached.find(load->buffer);
      if (attached == stages_.attached.end()) {
        push_unique(loads, load);
        continue;
      }
      const Substitution element = pair_up(attached->second->assignments[0].target->operands, load->operands);
      for (const Expr& inner : substitute(attached_loads_.at(load->buffer), element))
        push_unique(loads, inner);
    }
    std::ranges::stable_sort(loads, {},
                             [&](const Expr& load) { return index_of(func_.inputs, load->buffer); });
    return loads;
  }

  const Func& func_;
  Stages stages_;
  std::unordered_set<Buffer> moved_;    ///< Read by a block that is a single load.
  std::unordered_set<Buffer> reduced_;  ///< Read by a reduction.
  std::unordered_map<Buffer, std::vector<Expr>> attached_loads_;
};

}  // namespace

std::optional<Affine> affine_form(const Expr& index, std::span<const Axis> iterators) {
  const auto position_of = [&](const Expr& var) {
    return static_cast<size_t>(std::ranges::find(iterators, var, &Axis::var) - iterators.begin());
  };
  if (position_of(index) < iterators.size()) return Affine{{{position_of(index), 1}}};
  if (!is_index(index)) return std::nullopt;
  const Linear sum(index);
  Affine affine{.offset = sum.constant};
  for (const auto& [atom, coefficient] : sum.terms) {
    if (atom->op != Op::variable || position_of(atom) == iterators.size()) return std::nullopt;
    affine.terms.push_back({position_of(atom), coefficient});
  }
  std::ranges::sort(affine.terms, {}, [](const Affine::Term& term) {
    return std::pair(-std::abs(term.coefficient), term.iterator);
  });
  return affine;
}

bool Stage::is_direct(const Operand& operand, size_t dim) const {
  const std::optional<Affine>& index = operand.indices[dim];
  return index && index->offset == 0 && index->terms.size() == 1 && index->terms[0].coefficient == 1 &&
         iterators[index->terms[0].iterator].extent == operand.buffer.shape()[dim];
}

Stages find_stages(const Func& definition) { return StageFinder(definition).take(); }

}  // namespace heddle::relay::sharding
