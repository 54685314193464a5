#include "relay/precision/choice.h"

#include <algorithm>

#include "relay/precision/contents.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/compute.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"

namespace heddle::relay::precision {
namespace {

using tir::Block;
using tir::Expr;
using tir::Op;
using Stage = Dataflow::Stage;

/// Shorter sums transform coordinates or colours, and matrix units do not speed them up.
constexpr int64_t shortest_rounded_sum = 5;
/// Smaller tables save nothing worth having.
constexpr int64_t least_rounded_table = 4096;

/// The ways in which a tensor's elements are used, once they have been moved about.
struct Uses {
  bool as_factor = false;
  bool as_table = false;  ///< Of a weight: read at indices that come from data.
  bool as_term = false;   ///< Added to something, as a skip connection is.
  bool otherwise = false;
  bool exactly = false;  ///< In an index, a phase, or anything else that a last digit can change entirely.

  void add(const Uses& more) {
    as_factor |= more.as_factor;
    as_table |= more.as_table;
    as_term |= more.as_term;
    otherwise |= more.otherwise;
    exactly |= more.exactly;
  }
};

bool is_float32_load(const Expr& expr) { return expr->op == Op::load && expr->dtype == DType::f32; }

/// A long sum of products that uses one factor for many results. A depthwise convolution has too little
/// arithmetic to count.
bool is_product(const Block& block) {
  const Expr& term = block.assignments[0].value;
  if (!block.combiner || !is_sum(*block.combiner) || term->op != Op::mul ||
      !std::ranges::all_of(term->operands, is_float32_load) ||
      upper_bound(element_count(extents_of(axes_of(block, tir::IterKind::reduction)))) < shortest_rounded_sum)
    return false;
  const auto moves_only = [&](const Expr& moved, const Expr& reused) {
    return std::ranges::any_of(axes_of(block, tir::IterKind::spatial), [&](const tir::Axis& axis) {
      return axis.extent.as_int() != 1 && uses(moved, axis.var) && !uses(reused, axis.var);
    });
  };
  return moves_only(term->operands[1], term->operands[0]) ||
         (moves_only(term->operands[0], term->operands[1]) && !topi::slides_window(block));
}

bool needs_exact_operands(const Expr& expr) {
  if (expr->op == Op::cast || expr->op == Op::bitcast) return is_int(expr->dtype);
  return contains(std::vector{Op::floor, Op::ceil, Op::round, Op::rem, Op::sin, Op::cos, Op::tan}, expr->op);
}

class Chooser {
 public:
  Chooser(const Dataflow& flow, DType dtype)
      : flow_(flow), dtype_(dtype), contents_(infer_contents(flow, dtype)), uses_(flow.values.size()) {
    choice_.multiplies_rounded.resize(uses_.size());
    for (size_t i = flow.stages.size(); i-- > 0;) note_uses(flow.stages[i]);
    for (TensorId tensor = 0; tensor < uses_.size(); ++tensor) {
      const Uses& uses = uses_[tensor];
      choice_.may_stay_rounded.push_back(!uses.otherwise && !uses.exactly && survives(tensor));
      choice_.is_worth_rounding.push_back(choice_.may_stay_rounded.back() &&
                                          (uses.as_factor || (uses.as_table && is_large(tensor))));
    }
  }

  Choice take() { return std::move(choice_); }

 private:
  bool survives(TensorId tensor) const { return survives_rounding(contents_[tensor], dtype_); }
  bool is_weight(TensorId tensor) const {
    return flow_.values[tensor] != nullptr && flow_.values[tensor]->constant;
  }
  bool is_large(TensorId weight) const {
    return flow_.values[weight]->constant->size() >= least_rounded_table;
  }

  void note_uses(const Stage& stage) {
    const bool is_exact = std::ranges::any_of(stage.writes, [&](TensorId id) { return uses_[id].exactly; });
    Uses use{.otherwise = true, .exactly = is_exact && (stage.block == nullptr || !stage.block->combiner)};
    if (stage.block != nullptr) {
      const Block& block = *stage.block;
      note_exact_uses(stage);
      const TensorId result = stage.writes[0];
      if (only_moves(block)) return note_moves(stage);
      if (!is_exact && is_product(block) &&
          std::ranges::all_of(stage.reads, [&](TensorId id) { return survives(id); })) {
        choice_.multiplies_rounded[result] = true;
        use = {.as_factor = true};
      } else if (!is_exact && only_adds(stage)) {
        use = {.as_term = true};
        // A running sum would stall once its steps were smaller than the last digit kept.
        uses_[result].otherwise |= uses_[result].as_term;
      }
    }
    for (const TensorId tensor : stage.reads) uses_[tensor].add(use);
  }

  bool only_adds(const Stage& stage) const {
    const Expr& formula = stage.block->assignments[0].value;
    const auto is_data = [&](const Expr& term) {
      return is_float32_load(term) && contents_[flow_.tensor_of(stage, term)].kind == Contents::Kind::data;
    };
    return !stage.block->combiner && stage.writes.size() == 1 && formula->op == Op::add &&
           std::ranges::all_of(formula->operands, is_data);
  }

  void note_moves(const Stage& stage) {
    const Uses moved = uses_[stage.writes[0]];
    for (const Expr& load : loads_in(*stage.block)) {
      const TensorId source = flow_.tensor_of(stage, load);
      const bool looks_up = is_weight(source) && load->buffer.rank() > 1 && loads_in(load).size() > 1;
      uses_[source].add(looks_up ? Uses{.as_table = true, .exactly = moved.exactly} : moved);
    }
  }

  void note_exact_uses(const Stage& stage) {
    for (const tir::Assignment& assignment : stage.block->assignments) {
      visit(assignment.value, [&](const Expr& part) {
        if (!needs_exact_operands(part)) return;
        for (const Expr& load : loads_in(part)) uses_[flow_.tensor_of(stage, load)].exactly = true;
      });
    }
  }

  const Dataflow& flow_;
  DType dtype_;
  std::vector<Contents> contents_;
  std::vector<Uses> uses_;
  Choice choice_;
};

}  // namespace

bool only_moves(const Block& block) {
  return !block.combiner && block.assignments.size() == 1 && topi::is_movement(block.assignments[0].value);
}

Choice choose_what_to_round(const Dataflow& flow, DType dtype) { return Chooser(flow, dtype).take(); }

}  // namespace heddle::relay::precision
