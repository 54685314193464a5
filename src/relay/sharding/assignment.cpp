#include "relay/sharding/assignment.h"

#include <cmath>
#include <functional>

#include "support/containers.h"

namespace heddle::relay::sharding {
namespace {

/// Bounds the search for a stage whose tensors disagree on many axes.
constexpr int most_trials = 1024;

/// How partial results merge, if a collective can do that.
std::optional<Reduction> reduction_of(const tir::Block& block) {
  if (!block.combiner) return Reduction::sum;
  const tir::Combiner& combiner = *block.combiner;
  const tir::Expr& merged = combiner.merged[0];
  if (combiner.merged.size() != 1 || merged->operands != std::vector{combiner.left[0], combiner.right[0]})
    return std::nullopt;
  switch (merged->op) {
    case tir::Op::add: return Reduction::sum;
    case tir::Op::mul: return Reduction::product;
    case tir::Op::min: return Reduction::min;
    case tir::Op::max: return Reduction::max;
    default: return std::nullopt;
  }
}

class Search {
 public:
  Search(const Stage& stage, const Rule& rule, const Surroundings& surroundings)
      : stage_(stage),
        rule_(rule),
        surroundings_(surroundings),
        shape_(stage.block->assignments[0].target->buffer.shape()),
        reduction_(reduction_of(*stage.block)),
        options_(rule.factors.size()),
        chosen_(rule.factors.size()) {
    for (const Placement& result : surroundings.results) add_options(rule.result, result);
    for (size_t i = 0; i < rule.operands.size(); ++i) {
      for (const Placement& placement : surroundings.operands[i]) add_options(rule.operands[i], placement);
      if (!surroundings.carried[i].empty()) carried_ = surroundings.carried[i];
    }
  }

  Assignment run() {
    try_agreed_reduction();
    choose(0, carried_);
    if (!best_) try_chosen();  // With no axes at all, which always works.
    return *std::move(best_);
  }

 private:
  bool is_reshape() const { return stage_.kind == StageKind::reshape; }

  bool can_cut(size_t factor) const {
    if (is_reshape())
      return dim_with(rule_.operands[0], factor) != nullptr && dim_with(rule_.result, factor) != nullptr;
    return factor < (reduction_ ? stage_.iterators.size() : stage_.rank);
  }

  static const std::vector<size_t>* dim_with(const TensorFactors& tensor, size_t factor) {
    const auto dim =
        std::ranges::find_if(tensor, [&](const auto& factors) { return contains(factors, factor); });
    return dim == tensor.end() ? nullptr : &*dim;
  }

  void add_options(const TensorFactors& tensor, const Placement& placement) {
    std::vector<Axes> by_factor = project(rule_, tensor, placement.dims).by_factor;
    for (size_t factor = 0; factor < by_factor.size(); ++factor) {
      for (Axes& axes = by_factor[factor]; !axes.empty() && can_cut(factor); axes.pop_back())
        push_unique(options_[factor], axes);
    }
  }

  /// The axes of each factor, if every tensor that has it has the same and the stage can run on them.
  std::optional<std::vector<Axes>> agreed_axes() const {
    std::vector<std::optional<Axes>> agreed(rule_.factors.size());
    for (size_t i = 0; i <= rule_.operands.size(); ++i) {
      const bool is_result = i == rule_.operands.size();
      const TensorFactors& tensor = is_result ? rule_.result : rule_.operands[i];
      const Placement& placement = is_result ? surroundings_.results[0] : surroundings_.operands[i][0];
      const std::vector<Axes> by_factor = project(rule_, tensor, placement.dims).by_factor;
      for (size_t factor = 0; factor < agreed.size(); ++factor) {
        if (dim_with(tensor, factor) == nullptr) continue;
        if (agreed[factor].value_or(by_factor[factor]) != by_factor[factor]) return std::nullopt;
        agreed[factor] = by_factor[factor];
      }
    }
    std::vector<Axes> all;
    Axes used = carried_;
    for (const std::optional<Axes>& axes : agreed) {
      if (!axes.value_or(Axes()).empty() && (!can_cut(all.size()) || clashes(*axes, used)))
        return std::nullopt;
      used = concatenate(std::move(used), all.emplace_back(axes.value_or(Axes())));
    }
    return all;
  }

  /// Where the tensors agree on how to cut a reduction, as for a weight's gradient over a batch, it stays
  /// that finely cut. Gathering the operands may move less, but would have every device repeat the work.
  void try_agreed_reduction() {
    if (stage_.iterators.size() == stage_.rank) return;
    std::optional<std::vector<Axes>> agreed = agreed_axes();
    if (!agreed || std::all_of(agreed->begin() + stage_.rank, agreed->end(), std::mem_fn(&Axes::empty)))
      return;
    chosen_.swap(*agreed);
    try_chosen();
    chosen_.swap(*agreed);
    fewest_devices_ = most_devices_;
  }

  void choose(size_t factor, const Axes& used) {
    if (trials_ >= most_trials || least_cost_ == 0) return;
    if (factor == options_.size()) return try_chosen();
    for (const Axes& axes : options_[factor]) {
      if (clashes(axes, used)) continue;
      chosen_[factor] = axes;
      choose(factor + 1, concatenate(used, axes));
    }
    chosen_[factor] = {};
    choose(factor + 1, used);
  }

  void try_chosen() {
    ++trials_;
    int64_t devices = 1;
    for (const Axes& axes : chosen_) devices *= ways_of(axes);
    if (devices < fewest_devices_) return;
    std::optional<Assignment> assignment = is_reshape() ? assign_to_reshape() : assign_to_iterators();
    if (!assignment) return;
    const double cost = cost_of(*assignment);
    if (cost > least_cost_ || (cost == least_cost_ && devices <= most_devices_)) return;
    best_ = std::move(assignment);
    least_cost_ = cost;
    most_devices_ = devices;
  }

  Assignment assign_to_iterators() const {
    Assignment assignment{shard_pieces(extents_of(stage_.iterators), chosen_), {}, {.partial = carried_}};
    for (const Operand& operand : stage_.operands)
      assignment.operands.push_back(pieces_read(operand, assignment.iterators));
    for (size_t i = 0; i < stage_.iterators.size(); ++i) {
      if (i < stage_.rank) {
        assignment.result.dims.push_back(chosen_[i]);
      } else if (!chosen_[i].empty()) {
        append(assignment.result.partial, chosen_[i]);
        assignment.result.reduction = *reduction_;
      }
    }
    return assignment;
  }

  std::optional<Assignment> assign_to_reshape() const {
    const auto source = contiguous_shards(rule_.operands[0]);
    const auto result = contiguous_shards(rule_.result);
    if (!source || !result) return std::nullopt;
    return Assignment{{}, {shard_pieces(stage_.operands[0].buffer.shape(), *source)}, {*result, carried_}};
  }

  /// The axes of each dimension, unless its shards would be strided or have padding between factors.
  std::optional<std::vector<Axes>> contiguous_shards(const TensorFactors& tensor) const {
    std::vector<Axes> dims;
    for (const std::vector<size_t>& factors : tensor) {
      int64_t ways = 1;
      for (const size_t factor : factors) {
        if (factors.size() > 1 && rule_.factors[factor].size % ways_of(chosen_[factor]) != 0)
          return std::nullopt;
        ways *= ways_of(chosen_[factor]);
      }
      dims.push_back(join_factors(rule_, factors, chosen_));
      if (ways_of(dims.back()) != ways) return std::nullopt;
    }
    return dims;
  }

  /// In bytes.
  double cost_of(const Assignment& assignment) const {
    const auto bytes = [](double elements, DType dtype) {
      return elements * static_cast<double>(size_of(dtype));
    };
    double cost = 0;
    for (size_t i = 0; i < stage_.operands.size(); ++i) {
      const tir::Buffer& buffer = stage_.operands[i].buffer;
      const auto [source, route] = cheapest_route(buffer.shape(), surroundings_.operands[i],
                                                  assignment.operands[i], surroundings_.carried[i]);
      cost += bytes(route.cost, buffer.dtype());
    }
    for (size_t i = 0; i < surroundings_.results.size(); ++i) {
      const Placement home = destination(assignment.result, surroundings_.results[i]);
      cost += bytes(plan_reshard(shape_, assignment.result, home).cost,
                    stage_.block->assignments[i].value->dtype);
    }
    return cost;
  }

  const Stage& stage_;
  const Rule& rule_;
  const Surroundings& surroundings_;
  const tir::Shape& shape_;
  std::optional<Reduction> reduction_;
  Axes carried_;
  std::vector<std::vector<Axes>> options_;  ///< By factor: what its tensors have, and the prefixes of that.
  std::vector<Axes> chosen_;

  int64_t fewest_devices_ = 0;
  int trials_ = 0;
  std::optional<Assignment> best_;
  double least_cost_ = INFINITY;
  int64_t most_devices_ = 0;
};

/// All that a search depends on, as numbers. The rule follows from the stage.
class Question {
 public:
  Question(const Stage& stage, const Surroundings& surroundings) {
    const std::optional<Reduction> reduction = reduction_of(*stage.block);
    add(static_cast<int64_t>(stage.kind), static_cast<int64_t>(stage.rank),
        reduction ? static_cast<int64_t>(*reduction) : -1);
    add(extents_of(stage.iterators), stage.operands, written_buffers(*stage.block));
    add(surroundings.operands, surroundings.carried, surroundings.results);
  }

  std::vector<int64_t> numbers;

 private:
  template <class... Parts>
  void add(const Parts&... parts) {
    (put(parts), ...);
  }
  template <class T>
  void put(const std::vector<T>& list) {
    put(std::ssize(list));
    for (const T& item : list) put(item);
  }
  void put(int64_t number) { numbers.push_back(number); }
  /// Equal expressions are one node.
  void put(const tir::Expr& extent) { put(reinterpret_cast<intptr_t>(extent.operator->())); }
  void put(const tir::Buffer& buffer) { add(static_cast<int64_t>(buffer.dtype()), buffer.shape()); }
  void put(const Operand& operand) { add(operand.buffer, operand.indices); }
  void put(const std::optional<Affine>& index) {
    index ? add(index->terms, index->offset) : put(int64_t{-1});
  }
  void put(const Affine::Term& term) { add(static_cast<int64_t>(term.iterator), term.coefficient); }
  void put(const MeshAxis& axis) { add(int64_t{axis.index}, axis.before, axis.size); }
  void put(const Placement& placement) {
    add(placement.dims, placement.partial, static_cast<int64_t>(placement.reduction));
  }
};

}  // namespace

const Assignment& Assigner::assign(const Stage& stage, const Rule& rule, const Surroundings& surroundings) {
  const auto [answer, is_new] = answers_.try_emplace(Question(stage, surroundings).numbers);
  if (is_new) answer->second = Search(stage, rule, surroundings).run();
  return answer->second;
}

std::pair<size_t, Route> cheapest_route(const tir::Shape& shape, const std::vector<Placement>& placements,
                                        const Pieces& pieces, const Axes& partial) {
  const auto effort = [](const Route& route) { return std::pair(route.cost, route.reshard.moves.size()); };
  std::pair<size_t, Route> best{0, {.cost = INFINITY}};
  for (size_t i = 0; i < placements.size(); ++i) {
    const auto is_partial = [&](const MeshAxis& axis) { return contains(placements[i].partial, axis); };
    if (!std::ranges::all_of(partial, is_partial)) continue;
    Route route = find_route(shape, placements[i], pieces, partial);
    if (effort(route) < effort(best.second)) best = {i, std::move(route)};
  }
  return best;
}

Placement destination(const Placement& computed, Placement home) {
  std::erase_if(home.partial, [&](const MeshAxis& axis) { return !contains(computed.partial, axis); });
  if (!home.partial.empty()) home.reduction = computed.reduction;
  return home;
}

}  // namespace heddle::relay::sharding
