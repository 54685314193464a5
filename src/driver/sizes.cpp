#include "driver/sizes.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/printer.h"

namespace heddle::driver {

using runtime::Size;
using tir::Op;

namespace {

std::optional<Size::Op> counterpart_of(const tir::Expr& expr) {
  const bool is_logical = expr->dtype == DType::boolean;
  switch (expr->op) {
    case Op::add: return Size::Op::add;
    case Op::sub: return Size::Op::sub;
    case Op::mul: return Size::Op::mul;
    case Op::div: return Size::Op::div;
    case Op::rem: return Size::Op::rem;
    case Op::floor_div: return Size::Op::floor_div;
    case Op::floor_mod: return Size::Op::floor_mod;
    case Op::min: return Size::Op::min;
    case Op::max: return Size::Op::max;
    case Op::eq: return Size::Op::eq;
    case Op::ne: return Size::Op::ne;
    case Op::lt: return Size::Op::lt;
    case Op::le: return Size::Op::le;
    case Op::bit_and: return is_logical ? std::optional(Size::Op::both) : std::nullopt;
    case Op::bit_or: return is_logical ? std::optional(Size::Op::either) : std::nullopt;
    case Op::select:
    case Op::if_then_else: return Size::Op::select;
    default: return std::nullopt;
  }
}

}  // namespace

int64_t Sizes::declare(const tir::Var& dim) {
  const auto [entry, is_new] = indices_.try_emplace(dim, std::ssize(dims_));
  if (is_new) dims_.push_back({dim->name, dim->range.min, dim->range.max});
  return entry->second;
}

int64_t Sizes::index_of(const tir::Var& dim) const {
  const auto found = indices_.find(dim);
  if (found == indices_.end())
    fail("dimension \"{}\" is not the size of any input's axis, so nothing gives it a value", dim->name);
  return found->second;
}

Size Sizes::operator()(const tir::Expr& extent) const {
  std::vector<Size::Term> terms;
  append(extent, terms);
  return Size(std::move(terms));
}

std::vector<Size> Sizes::operator()(const tir::Shape& shape) const {
  return map_to_vector(shape, [&](const tir::Expr& extent) { return (*this)(extent); });
}

void Sizes::append(const tir::Expr& expr, std::vector<Size::Term>& terms) const {
  if (const auto value = expr.as_int()) return terms.push_back({Size::Op::constant, *value});
  if (expr->op == Op::variable) return terms.push_back({Size::Op::dim, index_of(expr)});
  if (is_float(expr->dtype)) fail("a size depends on {}, which is not an integer", to_text(expr));
  for (const tir::Expr& operand : expr->operands) append(operand, terms);
  const bool is_logical = expr->dtype == DType::boolean;
  if (const auto op = counterpart_of(expr)) {
    terms.push_back({*op});
  } else if (is_logical && (expr->op == Op::bit_not || expr->op == Op::cast)) {
    terms.insert(terms.end(),
                 {{Size::Op::constant, 0}, {expr->op == Op::cast ? Size::Op::ne : Size::Op::eq}});
  } else if (expr->op == Op::neg) {
    terms.insert(terms.end(), {{Size::Op::constant, -1}, {Size::Op::mul}});
  } else if (expr->op != Op::cast) {
    fail("a size depends on {}, which cannot be worked out when the module runs", to_text(expr));
  }
}

}  // namespace heddle::driver
