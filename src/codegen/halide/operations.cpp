#include "codegen/halide/operations.h"

#include <cmath>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::codegen::halide {
namespace {

using Halide::Expr;
using Halide::Type;
using Halide::Internal::make_const;
using Halide::Internal::make_zero;
using tir::Op;

bool is_half(const Type& type) { return type.is_float() && type.bits() == 16; }

/// 16-bit floats are computed in float32. Halide's own conversions can turn a NaN into an infinity.
Expr widen(const Expr& value) {
  if (!is_half(value.type())) return value;
  const uint16_t infinity = value.type().is_bfloat() ? 0x7f80 : 0x7c00;
  const Expr is_number = (as_bits(value) & Expr(uint16_t{0x7fff})) <= Expr(infinity);
  return select(is_number, cast(Halide::Float(32), value), Expr(NAN));
}

Expr round_to(const Type& type, const Expr& value) {
  if (!is_half(type)) return cast(type, value);
  return reinterpret(type, select(is_nan(value), Expr(uint16_t{0x7fff}), as_bits(cast(type, value))));
}

Expr choose(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return is_half(if_true.type())
             ? reinterpret(if_true.type(), select(condition, as_bits(if_true), as_bits(if_false)))
             : select(condition, if_true, if_false);
}

Expr compare(Op op, const Expr& a, const Expr& b, bool fast_math = false) {
  if (a.type().is_bool()) return compare(op, as_bits(a), as_bits(b));
  if (op == Op::ne) return !compare(Op::eq, a, b, fast_math);
  if (fast_math || !a.type().is_float()) return op == Op::eq ? a == b : op == Op::lt ? a < b : a <= b;
  // Even for a strict target, Halide assumes that a bare comparison meets no NaN, and that <= is the opposite
  // of >.
  if (op == Op::le) return compare(Op::lt, a, b) || compare(Op::eq, a, b);
  return strict_float(op == Op::eq ? a == b : a < b);
}

Expr saturate(DType dtype, const Expr& value) {
  const Type type = type_of(dtype);
  const double limit = std::ldexp(1.0, type.bits() - (type.is_int() ? 1 : 0));
  const Expr is_high = compare(Op::le, make_const(value.type(), limit), value);
  const Expr is_low = compare(Op::le, value, make_const(value.type(), type.is_int() ? -limit : 0.0));
  const Expr inside = select(is_nan(value) || is_high || is_low, make_zero(value.type()), value);
  return select(is_high, type.max(), is_low, type.min(), cast(type, inside));
}

Expr convert(DType dtype, const Expr& value) {
  const Type type = type_of(dtype);
  if (dtype == DType::boolean) return compare(Op::ne, value, make_zero(value.type()));
  if (is_half(type)) return round_to(type, value.type().is_float() ? value : cast(Halide::Float(32), value));
  if (type.is_float() || value.type().is_bool()) return cast(type, value);
  if (value.type().is_float()) return saturate(dtype, value);
  if (type.can_represent(value.type())) return cast(type, value);
  return reinterpret(type, cast(Halide::UInt(type.bits()), value));
}

/// In double precision, which is how the interpreter computes.
Expr call_c_library(std::string_view name, const std::vector<Expr>& operands) {
  const Type wide = Halide::Float(64);
  const auto arguments = map_to_vector(operands, [&](const Expr& operand) { return cast(wide, operand); });
  return Halide::Internal::Call::make(wide, std::string(name), arguments, Halide::Internal::Call::PureExtern);
}

Expr apply_to_floats(Op op, const std::vector<Expr>& operands, bool fast_math) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::rem: return call_c_library("fmod", operands);
    case Op::min: return fast_math ? min(a, b) : select(compare(Op::lt, a, b) || is_nan(a), a, b);
    case Op::max: return fast_math ? max(a, b) : select(compare(Op::lt, b, a) || is_nan(a), a, b);
    case Op::neg: return a * make_const(a.type(), -1.0);  // Halide subtracts from 0, which loses a -0.
    case Op::abs: return abs(a);
    case Op::floor: return floor(a);
    case Op::ceil: return ceil(a);
    case Op::round: return round(a);
    case Op::sqrt: return sqrt(a);
    case Op::tf32: {
      const Expr rounded = (as_bits(a) + Expr(uint32_t{0x1000})) & Expr(uint32_t{0xffffe000});
      return select(is_nan(a), a, from_bits(DType::f32, rounded));
    }
    default: break;
  }
  if (fast_math && a.type() == Halide::Float(32)) {
    if (op == Op::exp) return exp(a);
    if (op == Op::log) return log(a);
    if (op == Op::erf) return erf(a);
  }
  return call_c_library(name_of(op), operands);
}

Expr divide(Op op, const Expr& a, const Expr& b) {
  const bool wants_quotient = op == Op::div || op == Op::floor_div;
  const bool rounds_down = op == Op::floor_div || op == Op::floor_mod;
  if (a.type().is_uint() || (rounds_down && Halide::Internal::is_positive_const(b)))
    return wants_quotient ? a / b : a % b;

  // Magnitudes are unsigned, so the least integer has one, and Halide divides them by 0 as the IR does.
  const Expr zero = make_zero(Halide::UInt(a.type().bits()));
  const Expr signs_differ = (a < 0) != (b < 0);
  const Expr quotient = select(signs_differ, zero - abs(a) / abs(b), abs(a) / abs(b));
  const Expr remainder = select(a < 0, zero - abs(a) % abs(b), abs(a) % abs(b));
  const Expr steps_down = rounds_down ? signs_differ && remainder != zero : Halide::Internal::const_false();
  return reinterpret(a.type(), wants_quotient ? quotient - cast(zero.type(), steps_down)
                                              : remainder + select(steps_down, as_bits(b), zero));
}

Expr shift(Op op, const Expr& value, const Expr& signed_count) {
  const Expr count = as_bits(signed_count);
  const Expr last = make_const(count.type(), value.type().bits() - 1);
  if (op == Op::shift_right && value.type().is_int()) return value >> min(count, last);
  const Expr bits = as_bits(value);
  const Expr shifted = op == Op::shift_left ? bits << min(count, last) : bits >> min(count, last);
  return reinterpret(value.type(), select(count > last, make_zero(bits.type()), shifted));
}

Expr apply_to_integers(Op op, const Expr& a, const Expr& b, bool may_wrap) {
  const auto wrapping = [&](const auto& function) {
    return may_wrap ? reinterpret(a.type(), function(as_bits(a), as_bits(b))) : function(a, b);
  };
  switch (op) {
    case Op::add: return wrapping([](const Expr& x, const Expr& y) { return x + y; });
    case Op::sub: return wrapping([](const Expr& x, const Expr& y) { return x - y; });
    case Op::mul: return wrapping([](const Expr& x, const Expr& y) { return x * y; });
    case Op::neg: return wrapping([](const Expr& x, const Expr& /*same*/) { return -x; });
    case Op::div:
    case Op::rem:
    case Op::floor_div:
    case Op::floor_mod: return divide(op, a, b);
    case Op::min: return min(a, b);
    case Op::max: return max(a, b);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::bit_not: return ~a;
    case Op::shift_left:
    case Op::shift_right: return shift(op, a, b);
    case Op::abs: return a.type().is_int() ? reinterpret(a.type(), abs(a)) : a;
    default: fail("Halide has no {} of integers", name_of(op));
  }
}

Expr apply_to_booleans(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::bit_and:
    case Op::min: return a && b;
    case Op::bit_or:
    case Op::max: return a || b;
    case Op::bit_xor: return a != b;
    case Op::bit_not: return !a;
    default: fail("Halide has no {} of booleans", name_of(op));
  }
}

}  // namespace

Type type_of(DType dtype) {
  if (dtype == DType::boolean) return Halide::Bool();
  if (dtype == DType::bf16) return Halide::BFloat(16);
  const int bits = bits_of(dtype);
  return is_float(dtype)        ? Halide::Float(bits)
         : is_signed_int(dtype) ? Halide::Int(bits)
                                : Halide::UInt(bits);
}

Expr constant_of(DType dtype, tir::Scalar value) {
  if (is_float(dtype)) return make_const(type_of(dtype), value.real);
  if (is_signed_int(dtype)) return make_const(type_of(dtype), value.integer);
  return make_const(type_of(dtype), static_cast<uint64_t>(value.integer));
}

Expr as_bits(const Expr& value) {
  const Type bits = Halide::UInt(8 * value.type().bytes());
  return value.type().is_float() ? reinterpret(bits, value) : cast(bits, value);
}

Expr from_bits(DType dtype, const Expr& bits) {
  return dtype == DType::boolean ? bits != 0 : reinterpret(type_of(dtype), bits);
}

Expr apply(const tir::Expr& expr, std::vector<Expr> operands, bool fast_math) {
  const Op op = expr->op;
  if (expr->lanes != 1 || op == Op::shuffle_xor)
    fail("{} belongs to lowered code, which Halide cannot take", name_of(op));
  if (op == Op::select || op == Op::if_then_else) return choose(operands[0], operands[1], operands[2]);
  if (op == Op::bitcast) return reinterpret(type_of(expr->dtype), operands[0]);

  for (Expr& operand : operands) operand = widen(operand);
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  if (op == Op::cast) return convert(expr->dtype, a);
  if (is_comparison(op)) return compare(op, a, b, fast_math);
  if (is_float(expr->dtype)) return round_to(type_of(expr->dtype), apply_to_floats(op, operands, fast_math));
  if (expr->dtype == DType::boolean) return apply_to_booleans(op, a, b);
  return apply_to_integers(op, a, b, expr->reads_data || expr->dtype != DType::i64);
}

}  // namespace heddle::codegen::halide
