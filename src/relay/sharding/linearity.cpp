#include "relay/sharding/linearity.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/compute.h"

namespace heddle::relay::sharding {

using tir::Expr;
using tir::Op;

namespace {

enum class Dependence : uint8_t { none, linear, other };

class Linearity {
 public:
  Linearity(const Stages& stages, const std::vector<tir::Buffer>& operands)
      : stages_(stages), operands_(operands) {}

  Dependence of(const Expr& expr) {
    if (const auto known = known_.find(expr); known != known_.end()) return known->second;
    const bool has_dependent_part =
        std::ranges::any_of(expr->operands, [&](auto& part) { return !is_fixed(part); });
    Dependence result = expr->op == Op::load ? of(expr->buffer) : Dependence::none;
    if (has_dependent_part) result = keeps_linear(expr) ? Dependence::linear : Dependence::other;
    return known_[expr] = result;
  }

 private:
  Dependence of(const tir::Buffer& buffer) {
    const auto attached = stages_.attached.find(buffer);
    if (attached != stages_.attached.end()) return of(attached->second->assignments[0].value);
    return contains(operands_, buffer) ? Dependence::linear : Dependence::none;
  }

  bool is_fixed(const Expr& expr) { return of(expr) == Dependence::none; }
  bool is_linear(const Expr& expr) {
    return expr == tir::int_constant(expr->dtype, 0) || of(expr) == Dependence::linear;
  }

  bool keeps_linear(const Expr& expr) {
    const std::vector<Expr>& x = expr->operands;
    switch (expr->op) {
      case Op::neg: return is_linear(x[0]);
      case Op::cast: return is_float(expr->dtype) && is_float(x[0]->dtype) && is_linear(x[0]);
      case Op::add:
      case Op::sub: return is_linear(x[0]) && is_linear(x[1]);
      case Op::mul: return (is_linear(x[0]) && is_fixed(x[1])) || (is_fixed(x[0]) && is_linear(x[1]));
      case Op::div: return is_float(expr->dtype) && is_linear(x[0]) && is_fixed(x[1]);
      case Op::select:
      case Op::if_then_else: return is_fixed(x[0]) && is_linear(x[1]) && is_linear(x[2]);
      default: return false;
    }
  }

  const Stages& stages_;
  const std::vector<tir::Buffer>& operands_;
  std::unordered_map<Expr, Dependence> known_;
};

}  // namespace

bool is_linear(const Stages& stages, const Stage& stage, const std::vector<tir::Buffer>& operands) {
  const tir::Block& block = *stage.block;
  return block.assignments.size() == 1 && (!block.combiner || is_sum(*block.combiner)) &&
         Linearity(stages, operands).of(block.assignments[0].value) == Dependence::linear;
}

}  // namespace heddle::relay::sharding
