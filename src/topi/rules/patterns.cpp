#include "topi/rules/patterns.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/analyzer.h"
#include "tir/compute.h"
#include "tir/rewrite.h"
#include "topi/winograd.h"

namespace heddle::topi {

using namespace tir;

namespace {

Expr without_casts(const Expr& value) {
  return value->op == Op::cast || value->op == Op::tf32 ? without_casts(value->operands[0]) : value;
}

std::optional<Contraction> match_operands(const Block& block, const Expr& data, const Expr& weights) {
  Contraction match{.data = data, .weights = weights};
  for (const Axis& axis : axes_of(block, IterKind::spatial)) {
    const bool moves = axis.extent.as_int() != 1;
    (moves && !uses(weights, axis.var) ? match.rows : match.batch).push_back(axis.var);
    if (moves && uses(weights, axis.var) && !uses(data, axis.var)) match.column = axis.var;
  }
  if (!match.column.defined()) return std::nullopt;
  std::erase(match.batch, match.column);
  return match;
}

int64_t count_float_operations(const Expr& value) {
  int64_t count = 0;
  visit(value, [&](const Expr& part) {
    const bool is_arithmetic = (part->op >= Op::add && part->op <= Op::max) || is_float_function(part->op);
    count += is_arithmetic && is_float(part->dtype) ? 1 : 0;
  });
  return count;
}

}  // namespace

int64_t typical_size(const Expr& extent) {
  if (const auto size = extent.as_int()) return *size;
  // A plan for the top of a wide range would starve the threads at the sizes that most runs have.
  constexpr int64_t middling_size = 256;
  const Expr typical = rewrite(extent, [&](const Expr& part) -> Expr {
    if (part->op != Op::variable || part->range == Interval{}) return part;
    return part->typical != 0 ? part->typical : std::clamp(middling_size, part->range.min, part->range.max);
  });
  const Interval range = Analyzer().bounds(typical);
  return std::max<int64_t>(std::clamp(middling_size, range.min, range.max), 1);
}

int64_t typical_size(const Shape& shape) {
  int64_t size = 1;
  for (const Expr& extent : shape) size *= typical_size(extent);
  return size;
}

std::optional<Contraction> match_contraction(const Block& block) {
  if (!block.combiner || !is_sum(*block.combiner) || block.assignments[0].value->op != Op::mul)
    return std::nullopt;
  const std::vector<Expr> loads = map_to_vector(block.assignments[0].value->operands, without_casts);
  if (loads[0]->op != Op::load || loads[1]->op != Op::load || loads_in(block).size() != 2)
    return std::nullopt;
  return match_operands(block, loads[0], loads[1]);
}

bool slides_window(const Block& block) {
  const std::vector<Var> spatial = vars_of(axes_of(block, IterKind::spatial));
  const std::vector<Var> reduced = vars_of(axes_of(block, IterKind::reduction));
  return std::ranges::any_of(loads_in(block), [&](const Expr& load) {
    return std::ranges::any_of(load->operands, [&](const Expr& index) {
      return uses_any(index, spatial) && uses_any(index, reduced);
    });
  });
}

bool is_movement(const Expr& value) {
  if (value->op == Op::if_then_else) {
    return !value->operands[0]->reads_data && is_movement(value->operands[1]) &&
           is_movement(value->operands[2]);
  }
  return value->op == Op::load || value->op == Op::constant;
}

bool is_costly(const Expr& value) {
  bool costly = false;
  visit(value, [&](const Expr& part) {
    costly |= is_float(part->dtype) && (part->op == Op::div || part->op == Op::rem || part->op >= Op::sqrt) &&
              part->op <= Op::pow;
  });
  return costly;
}

AxisMap identity_axes(size_t rank) {
  AxisMap map;
  while (map.size() < rank) map.emplace_back(map.size());
  return map;
}

AxisMap common_axes(AxisMap a, const AxisMap& b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) a[axis].reset();
  }
  return a;
}

AxisTrace::AxisTrace(const Func& func, const Block& root,
                     const std::function<bool(const Block&)>& passes_through) {
  const std::vector<Axis> root_axes = axes_of(root, IterKind::spatial);
  for (size_t axis = 0; axis < root_axes.size(); ++axis) {
    if (root_axes[axis].extent.as_int() != 1) rows.push_back(axis);
  }
  const auto meet = [](std::optional<AxisMap>& all, const AxisMap& one) {
    all = all ? common_axes(*all, one) : one;
  };
  const std::vector<const Block*> blocks = blocks_in(func.body);
  for (size_t i = *index_of(blocks, &root) + 1; i-- > 0;) {
    const Block& block = *blocks[i];
    std::optional<AxisMap> result;
    for (const Buffer& buffer : written_buffers(block)) {
      if (maps.contains(buffer)) meet(result, maps.at(buffer));
    }
    if (&block != &root && (!result || (passes_through && !passes_through(block)))) continue;
    // For each root axis, the iterator of this block that has the same index.
    Indices iterators = vars_of(root_axes);
    for (size_t axis = 0; result && axis < iterators.size(); ++axis) {
      iterators[axis] = (*result)[axis] ? block.assignments[0].target->operands[*(*result)[axis]] : Expr();
    }
    if (block.combiner) {
      has_reduction = true;
      std::erase_if(rows, [&](size_t axis) { return !iterators[axis].defined(); });
    }
    for (const Expr& load : loads_in(block)) {
      const AxisMap map =
          map_to_vector(iterators, [&](const Expr& iterator) { return index_of(load->operands, iterator); });
      const auto [entry, is_new] = maps.try_emplace(load->buffer, map);
      if (!is_new) entry->second = common_axes(entry->second, map);
    }
  }
}

int64_t count_flops(const Func& unscheduled) {
  int64_t flops = 0;
  // A convolution counts the same however it is computed.
  const auto winograd = find_winograd(unscheduled);
  const std::vector<std::string> shortcut = winograd_blocks(unscheduled);
  for (const Block* block : blocks_in(unscheduled.body)) {
    if (contains(shortcut, block->name) && block->name != winograd->direct) continue;
    int64_t each = 0;
    for (const Assignment& assignment : block->assignments) each += count_float_operations(assignment.value);
    for (const Expr& merged : block->combiner ? block->combiner->merged : Tuple{})
      each += count_float_operations(merged);
    flops += each * typical_size(extents_of(axes_of(*block)));
  }
  return flops;
}

}  // namespace heddle::topi
