#include "tir/stmt.h"

#include <algorithm>

#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::tir {

std::vector<Expr> Combiner::operator()(const std::vector<Expr>& a, const std::vector<Expr>& b) const {
  return substitute(merged, pair_up(concatenate(left, right), concatenate(a, b)));
}

Body nest_in_loops(std::span<const Axis> axes, Body body) {
  for (size_t i = axes.size(); i-- > 0;) {
    For loop{.var = axes[i].var, .extent = axes[i].extent, .body = std::move(body)};
    body = {};
    body.emplace_back(std::move(loop));
  }
  return body;
}

std::vector<Var> vars_of(std::span<const Axis> axes) { return map_to_vector(axes, &Axis::var); }
Shape extents_of(std::span<const Axis> axes) { return map_to_vector(axes, &Axis::extent); }

std::vector<Axis> axes_of(const Block& block) {
  return map_to_vector(block.iters, [](const Iter& iter) { return Axis{iter.var, iter.extent}; });
}

std::vector<Axis> axes_of(const Block& block, IterKind kind) {
  std::vector<Axis> axes;
  for (const Iter& iter : block.iters) {
    if (iter.kind == kind) axes.push_back({iter.var, iter.extent});
  }
  return axes;
}

std::vector<Buffer> written_buffers(const Block& block) {
  return map_to_vector(block.assignments,
                       [](const Assignment& assignment) { return assignment.target->buffer; });
}

std::vector<Buffer> read_buffers(const Block& block) {
  std::vector<Buffer> buffers;
  for (const Expr& load : loads_in(block)) push_unique(buffers, load->buffer);
  return buffers;
}

std::vector<Expr> loads_in(const Block& block) {
  std::vector<Expr> loads;
  const auto collect = [&](const Expr& expr) {
    for (const Expr& load : loads_in(expr)) push_unique(loads, load);
  };
  for (const Assignment& assignment : block.assignments) {
    std::ranges::for_each(assignment.target->operands, collect);
    collect(assignment.value);
  }
  return loads;
}

bool feeds(const Var& loop_var, const Block& block, IterKind kind) {
  // A loop over a block's results may also say where its terms start.
  if (kind == IterKind::reduction && !block.initializes && feeds(loop_var, block, IterKind::spatial))
    return false;
  return std::ranges::any_of(
      block.iters, [&](const Iter& iter) { return iter.kind == kind && uses(iter.binding, loop_var); });
}

}  // namespace heddle::tir
