#include "tir/expr.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/dtype.h"
#include "support/error.h"
#include "tir/intern.h"
#include "tir/printer.h"
#include "tir/scalar.h"

namespace heddle::tir {
namespace {

// clang-format off
constexpr auto op_names = std::to_array<std::string_view>({
    "constant", "variable", "load", "cast", "bitcast", "add", "sub", "mul", "div", "rem", "floor_div", "floor_mod",
    "min", "max", "eq", "ne", "lt", "le", "bit_and", "bit_or", "bit_xor", "bit_not", "shift_left", "shift_right",
    "select", "if_then_else", "neg", "abs", "floor", "ceil", "round", "sqrt", "exp", "expm1", "log", "log1p", "erf",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "pow",
    "shuffle_xor", "checked_index", "ramp", "broadcast", "tf32"});
// clang-format on
static_assert(op_names.size() == static_cast<size_t>(Op::tf32) + 1);

bool is_choice(Op op) { return op == Op::select || op == Op::if_then_else; }
bool is_constant(const Expr& expr) { return expr->op == Op::constant; }

size_t arity(Op op) {
  if (is_choice(op)) return 3;
  return op == Op::bit_not || op == Op::tf32 || (op >= Op::neg && op < Op::pow) ? 1 : 2;
}

bool accepts(Op op, DType dtype) {
  if (op == Op::tf32) return dtype == DType::f32;
  if (op < Op::add || op > Op::checked_index || op == Op::shuffle_xor) return false;
  if (is_float_function(op)) return is_float(dtype);
  if (op >= Op::bit_and && op <= Op::bit_not) return !is_float(dtype);
  if (op == Op::floor_div || op == Op::floor_mod || op == Op::shift_left || op == Op::shift_right)
    return is_int(dtype);
  if (op == Op::checked_index) return dtype == DType::i64;
  return dtype != DType::boolean || is_choice(op) || is_comparison(op) || op == Op::min || op == Op::max;
}

/// Gives a C++ literal the type of `other`, unless that would drop its fraction.
void adapt_literal(Expr& literal, const Expr& other) {
  const bool adapts =
      literal->dtype == DType::i64 || (literal->dtype == DType::f64 && is_float(other->dtype));
  if (is_constant(literal) && adapts) literal = cast(other->dtype, literal);
}

/// Broadcasts scalars to the width of the vectors beside them.
int match_lanes(std::span<Expr> operands) {
  int lanes = 1;
  for (const Expr& operand : operands) lanes = std::max(lanes, operand->lanes);
  for (Expr& operand : operands) operand = broadcast(operand, lanes);
  return lanes;
}

/// Identities that keep index math readable as it is built. The analyzer does the rest.
Expr fold_identity(Op op, const Expr& a, const Expr& b) {
  const auto is = [](const Expr& expr, int64_t value) {
    return (expr->op == Op::broadcast ? expr->operands[0] : expr).as_int() == value;
  };
  const bool is_logical = a->dtype == DType::boolean;
  if ((op == Op::add || op == Op::sub || op == Op::bit_or) && is(b, 0)) return a;
  if ((op == Op::add || op == Op::bit_or) && is(a, 0)) return b;
  if ((op == Op::mul || op == Op::div || op == Op::floor_div) && is(b, 1)) return a;
  if (op == Op::mul && is(a, 1)) return b;
  if ((op == Op::mul || op == Op::bit_and) && (is(a, 0) || is(b, 0))) return is(a, 0) ? a : b;
  if (op == Op::bit_and && is_logical && (is(a, 1) || is(b, 1))) return is(a, 1) ? b : a;
  if (op == Op::bit_or && is_logical && (is(a, 1) || is(b, 1))) return is(a, 1) ? a : b;
  return {};
}

Expr convert(Op op, DType dtype, const Expr& value) {
  if (value->dtype == dtype) return value;
  if (is_constant(value)) return constant(dtype, evaluate(op, dtype, value->dtype, value->value, {}));
  return intern({.op = op, .dtype = dtype, .lanes = value->lanes, .operands = {value}});
}

}  // namespace

std::string_view name_of(Op op) { return op_names.at(static_cast<size_t>(op)); }

std::optional<Op> op_named(std::string_view name) {
  const auto* found = std::ranges::find(op_names, name);
  return found == op_names.end() ? std::nullopt : std::optional(static_cast<Op>(found - op_names.begin()));
}

Expr::Expr(int value) : Expr(int64_t{value}) {}
Expr::Expr(int64_t value) : Expr(int_constant(DType::i64, value)) {}
Expr::Expr(double value) : Expr(float_constant(DType::f64, value)) {}

std::optional<int64_t> Expr::as_int() const {
  if (node_->op != Op::constant || is_float(node_->dtype)) return std::nullopt;
  return node_->value.integer;
}

int64_t Expr::int_value() const {
  if (const auto value = as_int()) return *value;
  fail("{} must be known at compile time", to_text(*this));
}

Buffer::Buffer(std::string name, DType dtype, Shape shape)
    : node_(std::make_shared<const BufferNode>(BufferNode{std::move(name), dtype, std::move(shape)})) {}

const std::string& Buffer::name() const { return node_->name; }
DType Buffer::dtype() const { return node_->dtype; }
const Shape& Buffer::shape() const { return node_->shape; }

Expr Buffer::operator()(Indices indices) const {
  if (indices.size() != shape().size())
    fail("{} has rank {} but is given {} indices", name(), rank(), indices.size());
  for (const Expr& index : indices) {
    if (index->dtype != DType::i64) fail("index {} of {} is not an i64", to_text(index), name());
  }
  const int lanes = match_lanes(indices);
  return intern(
      {.op = Op::load, .dtype = dtype(), .lanes = lanes, .operands = std::move(indices), .buffer = *this});
}

Expr constant(DType dtype, Scalar value) {
  const Scalar exact = is_float(dtype) ? Scalar{.real = round_to(dtype, value.real)}
                                       : Scalar{.integer = wrap_to(dtype, value.integer)};
  return intern({.op = Op::constant, .dtype = dtype, .value = exact});
}

Expr int_constant(DType dtype, int64_t value) { return constant(dtype, {value, static_cast<double>(value)}); }
Expr float_constant(DType dtype, double value) { return cast(dtype, constant(DType::f64, {.real = value})); }
Expr boolean(bool value) { return int_constant(DType::boolean, value ? 1 : 0); }
Expr lowest(DType dtype) {
  return dtype == DType::boolean ? boolean(false) : float_constant(dtype, -INFINITY);
}
Expr highest(DType dtype) { return float_constant(dtype, INFINITY); }

Var make_var(std::string name, DType dtype) {
  return intern({.op = Op::variable, .dtype = dtype, .name = std::move(name)});
}

Var make_dim(std::string name, Interval range, int64_t typical) {
  return intern(
      {.op = Op::variable, .dtype = DType::i64, .name = std::move(name), .range = range, .typical = typical});
}

Expr apply(Op op, std::vector<Expr> operands) {
  if (operands.size() != arity(op))
    fail("{} takes {} operands, not {}", name_of(op), arity(op), operands.size());
  const std::span<Expr> values = std::span(operands).subspan(is_choice(op) ? 1 : 0);
  Expr& a = values.front();
  Expr& b = values.back();
  if (a->dtype != b->dtype) adapt_literal(b, a);
  if (a->dtype != b->dtype) adapt_literal(a, b);
  if (a->dtype != b->dtype || !accepts(op, a->dtype) ||
      (is_choice(op) && operands[0]->dtype != DType::boolean)) {
    fail("{} cannot take {}", name_of(op),
         join(operands, [](const Expr& operand) { return name_of(operand->dtype); }));
  }
  const DType dtype = is_comparison(op) ? DType::boolean : a->dtype;
  // A scalar condition stays scalar: it is a branch, where a vector condition is a mask.
  const int lanes = match_lanes(operands[0]->lanes == 1 ? values : std::span(operands));

  if (is_choice(op)) {
    if (const auto condition = operands[0].as_int()) return *condition != 0 ? a : b;
    if (a == b) return a;
  } else if (is_constant(a) && is_constant(b)) {
    if (op != Op::checked_index) return constant(dtype, evaluate(op, dtype, a->dtype, a->value, b->value));
    if (a->value.integer >= 0 && a->value.integer < b->value.integer) return a;
  } else if (Expr folded = fold_identity(op, a, b); folded.defined()) {
    return folded;
  }
  return intern({.op = op, .dtype = dtype, .lanes = lanes, .operands = std::move(operands)});
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  if (operands == expr->operands) return expr;
  switch (expr->op) {
    case Op::load: return expr->buffer(std::move(operands));
    case Op::cast:
    case Op::bitcast: return convert(expr->op, expr->dtype, operands[0]);
    case Op::shuffle_xor: return shuffle_xor(operands[0], operands[1].int_value());
    case Op::ramp: return ramp(operands[0], operands[1], expr->lanes);
    case Op::broadcast: return broadcast(operands[0], expr->lanes);
    default: return apply(expr->op, std::move(operands));
  }
}

Expr cast(DType dtype, const Expr& value) { return convert(Op::cast, dtype, value); }

Expr bitcast(DType dtype, const Expr& value) {
  if (size_of(dtype) != size_of(value->dtype) || dtype == DType::boolean || value->dtype == DType::boolean) {
    fail("cannot reinterpret {} as {}", name_of(value->dtype), name_of(dtype));
  }
  return convert(Op::bitcast, dtype, value);
}

Expr shuffle_xor(const Expr& value, int64_t lane_bits) {
  return intern({.op = Op::shuffle_xor, .dtype = value->dtype, .operands = {value, lane_bits}});
}

Expr ramp(const Expr& base, const Expr& stride, int lanes) {
  if (base->dtype != DType::i64 || stride->dtype != DType::i64 || base->lanes != 1 || stride->lanes != 1) {
    fail("a ramp takes two scalar i64 values");
  }
  if (lanes == 1) return base;
  return intern({.op = Op::ramp, .dtype = DType::i64, .lanes = lanes, .operands = {base, stride}});
}

Expr broadcast(const Expr& value, int lanes) {
  if (value->lanes == lanes) return value;
  if (value->lanes != 1) fail("vectors of {} and {} lanes do not mix", value->lanes, lanes);
  return intern({.op = Op::broadcast, .dtype = value->dtype, .lanes = lanes, .operands = {value}});
}

Expr operator+(const Expr& a, const Expr& b) { return apply(Op::add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return apply(Op::sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return apply(Op::mul, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return apply(Op::div, {a, b}); }
Expr operator-(const Expr& a) { return apply(Op::neg, {a}); }
Expr operator<(const Expr& a, const Expr& b) { return apply(Op::lt, {a, b}); }
Expr operator<=(const Expr& a, const Expr& b) { return apply(Op::le, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator&&(const Expr& a, const Expr& b) { return apply(Op::bit_and, {a, b}); }
Expr operator||(const Expr& a, const Expr& b) { return apply(Op::bit_or, {a, b}); }
Expr operator!(const Expr& a) { return apply(Op::bit_not, {a}); }
Expr eq(const Expr& a, const Expr& b) { return apply(Op::eq, {a, b}); }
Expr ne(const Expr& a, const Expr& b) { return apply(Op::ne, {a, b}); }
Expr floor_div(const Expr& a, const Expr& b) { return apply(Op::floor_div, {a, b}); }
Expr floor_mod(const Expr& a, const Expr& b) { return apply(Op::floor_mod, {a, b}); }
Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + (b - 1), b); }
Expr min(const Expr& a, const Expr& b) { return apply(Op::min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return apply(Op::max, {a, b}); }
Expr checked_index(const Expr& index, const Expr& extent) {
  return apply(Op::checked_index, {index, extent});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return apply(Op::select, {condition, if_true, if_false});
}

Expr if_then_else(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return apply(Op::if_then_else, {condition, if_true, if_false});
}

std::vector<Expr> conjuncts(const Expr& condition) {
  if (condition.as_int() == 1) return {};
  if (condition->op != Op::bit_and) return {condition};
  std::vector<Expr> all = conjuncts(condition->operands[0]);
  for (Expr& more : conjuncts(condition->operands[1])) all.push_back(std::move(more));
  return all;
}

Expr all_of(std::span<const Expr> conditions) {
  Expr all = boolean(true);
  for (const Expr& condition : conditions) all = all && condition;
  return all;
}

Expr element_count(const Shape& shape) {
  Expr count = 1;
  for (const Expr& extent : shape) count = count * extent;
  return count;
}

Expr flatten_indices(const Indices& indices, const Shape& shape) {
  Expr position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + indices[axis];
  return position;
}

Indices unflatten_index(const Expr& position, const Shape& shape) {
  Indices indices(shape.size());
  Expr stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Expr whole = floor_div(position, stride);
    indices[axis] = axis == 0 ? whole : floor_mod(whole, shape[axis]);
    stride = stride * shape[axis];
  }
  return indices;
}

Shape to_shape(std::span<const int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<std::vector<int64_t>> constant_sizes(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Expr& extent : shape) {
    if (!extent.as_int()) return std::nullopt;
    sizes.push_back(extent.int_value());
  }
  return sizes;
}

}  // namespace heddle::tir
