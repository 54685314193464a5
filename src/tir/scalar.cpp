#include "tir/scalar.h"

#include <bit>
#include <cmath>

#include "support/dtype.h"
#include "support/error.h"
#include "support/math.h"

namespace heddle::tir {
namespace {

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::eq: return a == b;
    case Op::ne: return a != b;
    case Op::lt: return a < b;
    default: return a <= b;
  }
}

double round_to_tf32(double value) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return std::isnan(value) ? value : std::bit_cast<float>((bits + 0x1000) & 0xffffe000);
}

double evaluate_float(Op op, double a, double b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::rem: return std::fmod(a, b);
    case Op::min: return a < b || std::isnan(a) ? a : b;
    case Op::max: return a > b || std::isnan(a) ? a : b;
    case Op::neg: return -a;
    case Op::abs: return std::abs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::tf32: return round_to_tf32(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::erf: return std::erf(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::tanh: return std::tanh(a);
    case Op::asinh: return std::asinh(a);
    case Op::acosh: return std::acosh(a);
    case Op::atanh: return std::atanh(a);
    case Op::pow: return std::pow(a, b);
    default: fail("{} has no meaning on floats", name_of(op));
  }
}

int64_t divide(Op op, bool is_signed, int64_t a, int64_t b) {
  const bool wants_quotient = op == Op::div || op == Op::floor_div;
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  if (b == 0) return 0;
  if (!is_signed) return static_cast<int64_t>(wants_quotient ? ua / ub : ua % ub);
  if (b == -1) return wants_quotient ? static_cast<int64_t>(-ua) : 0;
  if (op == Op::div || op == Op::rem) return wants_quotient ? a / b : a % b;
  return wants_quotient ? heddle::floor_div(a, b) : heddle::floor_mod(a, b);
}

uint64_t evaluate_int(Op op, DType dtype, int64_t a, int64_t b) {
  const bool is_signed = is_signed_int(dtype);
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  const bool less = is_signed ? a < b : ua < ub;
  const bool shifts_all_out = ub >= static_cast<uint64_t>(bits_of(dtype));
  switch (op) {
    case Op::add: return ua + ub;
    case Op::sub: return ua - ub;
    case Op::mul: return ua * ub;
    case Op::div:
    case Op::rem:
    case Op::floor_div:
    case Op::floor_mod: return divide(op, is_signed, a, b);
    case Op::min: return less ? a : b;
    case Op::max: return less ? b : a;
    case Op::bit_and: return ua & ub;
    case Op::bit_or: return ua | ub;
    case Op::bit_xor: return ua ^ ub;
    case Op::bit_not: return dtype == DType::boolean ? ua ^ 1 : ~ua;
    case Op::shift_left: return shifts_all_out ? 0 : ua << ub;
    case Op::shift_right:
      if (is_signed) return a >> (shifts_all_out ? 63 : b);
      return shifts_all_out ? 0 : ua >> ub;
    case Op::neg: return -ua;
    case Op::abs: return is_signed && a < 0 ? -ua : ua;
    default: fail("{} has no meaning on integers", name_of(op));
  }
}

int64_t saturate(DType dtype, double value) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const int magnitude_bits = bits_of(dtype) - (is_signed_int(dtype) ? 1 : 0);
  const auto greatest = static_cast<int64_t>(UINT64_MAX >> (64 - magnitude_bits));
  const double limit = std::ldexp(1.0, magnitude_bits);
  if (value >= limit) return greatest;
  if (is_unsigned_int(dtype)) return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return value <= -limit ? ~greatest : static_cast<int64_t>(value);
}

/// Converts in one step, since going through double would round twice.
template <class Int>
double int_to_float(DType dtype, Int value) {
  return dtype == DType::f64 ? static_cast<double>(value) : round_to(dtype, static_cast<float>(value));
}

Scalar cast_scalar(DType to, DType from, Scalar value) {
  if (!is_float(to))
    return {.integer = is_float(from) ? saturate(to, value.real) : wrap_to(to, value.integer)};
  if (is_float(from)) return {.real = round_to(to, value.real)};
  if (from == DType::u64) return {.real = int_to_float(to, static_cast<uint64_t>(value.integer))};
  return {.real = int_to_float(to, value.integer)};
}

Scalar bitcast_scalar(DType to, DType from, Scalar value) {
  uint64_t bits = 0;
  write_scalar(Array(from, {}, &bits), 0, value);
  return read_scalar(Array(to, {}, &bits), 0);
}

}  // namespace

Scalar evaluate(Op op, DType result, DType operand, Scalar a, Scalar b) {
  if (op == Op::cast) return cast_scalar(result, operand, a);
  if (op == Op::bitcast) return bitcast_scalar(result, operand, a);
  if (is_comparison(op)) {
    if (is_float(operand)) return {.integer = compare(op, a.real, b.real)};
    if (operand == DType::u64) return {.integer = compare<uint64_t>(op, a.integer, b.integer)};
    return {.integer = compare(op, a.integer, b.integer)};
  }
  if (is_float(result)) return {.real = round_to(result, evaluate_float(op, a.real, b.real))};
  return {.integer = wrap_to(result, static_cast<int64_t>(evaluate_int(op, result, a.integer, b.integer)))};
}

Scalar read_scalar(const Array& array, int64_t position) {
  if (is_float(array.dtype())) return {.real = read_float(array, position)};
  return {.integer = read_int(array, position)};
}

void write_scalar(const Array& array, int64_t position, Scalar value) {
  if (is_float(array.dtype())) {
    write_float(array, position, value.real);
  } else {
    write_int(array, position, value.integer);
  }
}

}  // namespace heddle::tir
