#include "importer/masks.h"

#include <algorithm>
#include <unordered_set>

#include "support/dtype.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::importer {
namespace {

using relay::ValueId;
using tir::Expr;

/// A guess must not cost much memory.
constexpr double most_mask_elements = 1 << 28;

bool is_symbol(const Expr& extent) { return extent->op == tir::Op::variable; }

class Masks {
 public:
  Masks(const relay::Graph& graph, const SizeRanges& known)
      : graph_(graph), known_(known), from_data_(graph.inputs.begin(), graph.inputs.end()) {
    for (const relay::Node& node : graph.nodes) {
      if (std::ranges::any_of(node.inputs, [&](ValueId input) { return from_data_.contains(input); }))
        from_data_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  /// Nothing unless the input is a mask.
  SizeRanges ranges_of(const tir::Shape& shape) const {
    SizeRanges ranges;
    double elements = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Expr& extent = shape[axis];
      const bool is_open = is_symbol(extent) && !known_.contains(extent->name);
      const std::optional<SizeRange> range =
          is_open ? range_that_is_read(extent, axis == 0 && shape.size() > 1) : range_of(extent);
      if (!range) return {};
      if (is_open) ranges[extent->name] = *range;
      elements *= static_cast<double>(range->max);
    }
    return elements <= most_mask_elements ? ranges : SizeRanges();
  }

 private:
  /// A batch takes the range of the first axis of what is read, and any other axis reaches to the longest.
  std::optional<SizeRange> range_that_is_read(const tir::Var& dim, bool is_batch) const {
    std::optional<SizeRange> widest;
    for (const tir::Shape& read : shapes_read_along(dim)) {
      for (const Expr& extent : is_batch ? tir::Shape{read[0]} : read) {
        const std::optional<SizeRange> range = range_of(extent);
        if (!range) return std::nullopt;
        const SizeRange so_far = widest.value_or(*range);
        widest = SizeRange{is_batch ? std::min(so_far.min, range->min) : 0, std::max(so_far.max, range->max)};
      }
    }
    return widest;
  }

  /// The results of the nodes that index the dimension. Nothing if it has any other use.
  std::vector<tir::Shape> shapes_read_along(const tir::Var& dim) const {
    const auto has_dim = [&](ValueId value) {
      return std::ranges::any_of(graph_.values[value].shape,
                                 [&](const Expr& extent) { return uses(extent, dim); });
    };
    const auto is_float_along_dim = [&](ValueId value) {
      return is_float(graph_.values[value].dtype) && has_dim(value);
    };
    const auto is_mask_or_positions = [&](ValueId value) {
      return has_dim(value) ||
             (!from_data_.contains(value) && !constant_sizes(graph_.values[value].shape).has_value());
    };
    if (std::ranges::any_of(graph_.outputs, has_dim, &relay::Output::value)) return {};
    std::vector<tir::Shape> shapes;
    for (const relay::Node& node : graph_.nodes) {
      if (std::ranges::any_of(node.inputs, is_float_along_dim)) return {};
      if (std::ranges::none_of(node.inputs, has_dim) || std::ranges::any_of(node.outputs, has_dim)) continue;
      if (!checks_indices(node) || node.outputs.size() != 1 ||
          !std::ranges::all_of(node.inputs, is_mask_or_positions) ||
          graph_.values[node.outputs[0]].shape.empty())
        return {};
      shapes.push_back(graph_.values[node.outputs[0]].shape);
    }
    return shapes;
  }

  std::optional<SizeRange> range_of(const Expr& extent) const {
    tir::Substitution bounded;
    bool is_bounded = true;
    visit(extent, [&](const Expr& part) {
      if (!is_symbol(part)) return;
      const auto range = known_.find(part->name);
      is_bounded &= range != known_.end();
      if (is_bounded) bounded[part] = tir::make_dim(part->name, {range->second.min, range->second.max});
    });
    if (!is_bounded) return std::nullopt;
    const auto [least, most] = tir::Analyzer().bounds(substitute(extent, bounded));
    return SizeRange{std::max<int64_t>(least, 0), std::max<int64_t>(most, 0)};
  }

  const relay::Graph& graph_;
  const SizeRanges& known_;
  std::unordered_set<ValueId> from_data_;
};

}  // namespace

SizeRanges ranges_of_masks(const relay::Graph& graph, const SizeRanges& known) {
  const Masks masks(graph, known);
  SizeRanges ranges;
  for (const ValueId input : graph.inputs) ranges.merge(masks.ranges_of(graph.values[input].shape));
  return ranges;
}

}  // namespace heddle::importer
