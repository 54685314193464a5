#include "schedule/lowering/gpu_accesses.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

constexpr int64_t narrowest_access_bytes = 4;

Expr zero_like(const Expr& value) { return int_constant(value->dtype, 0); }

bool branches_on_indices(const Expr& expr) {
  return expr->op == Op::if_then_else && loads_in(expr->operands[0]).empty();
}

class LoadCollector {
 public:
  std::vector<GuardedLoad> loads;
  std::vector<Expr> hidden;  ///< What is evaluated under conditions on data.

  /// `expr` is evaluated where `context` holds.
  void collect(const Expr& expr, const Expr& context) {
    std::vector<Expr>& contexts = seen_[expr];
    if (contains(contexts, context) || contains(contexts, boolean(true))) return;
    contexts.push_back(context);
    if (const auto copy = as_copy(expr)) {
      const Expr guard = context && copy->guard;
      const auto known = std::ranges::find(loads, copy->load, &GuardedLoad::load);
      if (known == loads.end()) {
        loads.push_back({expr, copy->load, guard});
      } else {
        *known = {known->part == expr ? expr : copy->load, copy->load, known->guard || guard};
      }
      for (const Expr& index : copy->load->operands) collect(index, guard);
    } else if (branches_on_indices(expr)) {
      collect(expr->operands[1], context && expr->operands[0]);
      collect(expr->operands[2], context && !expr->operands[0]);
    } else if (expr->op == Op::if_then_else) {
      collect(expr->operands[0], context);
      hidden.push_back(expr);
    } else {
      for (const Expr& operand : expr->operands) collect(operand, context);
    }
  }

 private:
  std::unordered_map<Expr, std::vector<Expr>> seen_;
};

}  // namespace

Expr GuardedLoad::early() const { return if_then_else(guard, load, zero_like(load)); }

std::optional<GuardedLoad> as_copy(const Expr& value) {
  GuardedLoad copy{value, value, boolean(true)};
  while (branches_on_indices(copy.load) && copy.load->operands[2] == zero_like(value)) {
    copy.guard = copy.guard && copy.load->operands[0];
    copy.load = Expr(copy.load->operands[1]);
  }
  return copy.load->op == Op::load ? std::optional(copy) : std::nullopt;
}

std::vector<GuardedLoad> guarded_loads(std::span<const Expr> values) {
  LoadCollector collector;
  for (const Expr& value : values) collector.collect(value, boolean(true));
  std::erase_if(collector.loads, [&](const GuardedLoad& read) {
    return read.guard.as_int() != 1 &&
           std::ranges::any_of(collector.hidden, [&](const Expr& expr) { return uses(expr, read.load); });
  });
  return std::move(collector.loads);
}

int64_t widest_access(const std::vector<Expr>& accesses, const Expr& guard, const Axis& lanes,
                      const Target& target) {
  const DType dtype = accesses[0]->dtype;
  const int64_t count = lanes.extent.int_value();
  for (int64_t width = std::gcd<int64_t>(count, target.vector_lanes(dtype));
       width * static_cast<int64_t>(size_of(dtype)) >= narrowest_access_bytes; width /= 2) {
    if (width == 1) return 1;
    const std::vector<Axis> parts{{make_var("run"), count / width}, {make_var("lane"), width}};
    const Analyzer known(parts);
    const Var& lane = parts[1].var;
    const auto in_parts = [&](const Expr& expr) {
      return known.simplify(substitute(expr, {{lanes.var, parts[0].var * width + lane}}));
    };
    const auto is_aligned_run = [&](const Expr& access) {
      const Expr index = in_parts(flatten_indices(access->operands, access->buffer.shape()));
      return is_index(index) && stride_of(index, lane) == 1 &&
             simplify(floor_mod(substitute(index, {{lane, 0}}), width)).as_int() == 0;
    };
    if (std::ranges::all_of(accesses, is_aligned_run) && !uses(in_parts(guard), lane)) return width;
  }
  return 0;
}

Expr at_start_of_run(const Expr& expr, const Axis& lanes, const Expr& run, int64_t width) {
  return simplify(substitute(expr, {{lanes.var, run * width}}));
}

}  // namespace heddle::schedule
