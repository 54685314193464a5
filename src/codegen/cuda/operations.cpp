#include "codegen/cuda/operations.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/device_code.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::codegen {

using tir::Expr;
using tir::Op;

namespace {

Code prefix(const std::string& symbol, const Code& operand) {
  // Two minus signs in a row would be a decrement.
  const bool would_fuse = symbol == "-" && operand.text.starts_with('-');
  return {symbol + operand.within(would_fuse ? Precedence::primary : Precedence::prefix), Precedence::prefix};
}

Code convert(const std::string& type, const Code& value) { return prefix("(" + type + ")", value); }

Code infix(const Code& a, std::string_view symbol, const Code& b, Precedence precedence) {
  // Few readers know where the bitwise operators and shifts rank, and comparisons do not chain.
  const bool is_obscure = precedence == Precedence::bitwise || precedence == Precedence::shift;
  const auto tighter = static_cast<Precedence>(static_cast<int>(precedence) + 1);
  const Precedence right = is_obscure ? Precedence::prefix : tighter;
  const Precedence left = is_obscure || precedence == Precedence::comparison ? right : precedence;
  return {fmt::format("{} {} {}", a.within(left), symbol, b.within(right)), precedence};
}

Code call(const std::string& function, const std::vector<Code>& args) {
  return {fmt::format("{}({})", function, join(args, [](const Code& arg) { return arg.text; }))};
}

Code number(const std::string& text) {
  return {text, text.starts_with('-') ? Precedence::prefix : Precedence::primary};
}

Code float_literal(DType dtype, double value, Prelude& prelude) {
  if (!std::isfinite(value)) {
    Code special = call(prelude.use(std::isnan(value) ? "not_a_number" : "infinity"), {});
    if (value < 0) special = prefix("-", special);
    return dtype == DType::f64 ? convert("double", special) : special;
  }
  std::string digits =
      dtype == DType::f64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return number(dtype == DType::f64 ? digits : digits + "f");
}

Code integer_literal(const Expr& constant) {
  const int64_t value = constant->value.integer;
  switch (constant->dtype) {
    case DType::boolean: return {value != 0 ? "true" : "false"};
    case DType::u32: return {value < 256 ? fmt::format("{}u", value) : fmt::format("{:#x}u", value)};
    case DType::u64: return {fmt::format("{}ull", static_cast<uint64_t>(value))};
    // The least integers have no literals, since their magnitudes do not fit.
    case DType::i64:
      if (value == INT64_MIN) return {fmt::format("{}ll - 1", value + 1), Precedence::sum};
      return number(fmt::format("{}{}", value, fits_32_bits(constant, {}) ? "" : "ll"));
    default:
      if (value == INT32_MIN) return {fmt::format("{} - 1", value + 1), Precedence::sum};
      return number(std::to_string(value));
  }
}

/// The operations that C++ has an operator for.
std::optional<Code> with_operator(Op op, const Code& a, const Code& b) {
  switch (op) {
    case Op::add: return infix(a, "+", b, Precedence::sum);
    case Op::sub: return infix(a, "-", b, Precedence::sum);
    case Op::mul: return infix(a, "*", b, Precedence::product);
    case Op::div:
    case Op::floor_div: return infix(a, "/", b, Precedence::product);
    case Op::rem:
    case Op::floor_mod: return infix(a, "%", b, Precedence::product);
    case Op::eq: return infix(a, "==", b, Precedence::comparison);
    case Op::ne: return infix(a, "!=", b, Precedence::comparison);
    case Op::lt: return infix(a, "<", b, Precedence::comparison);
    case Op::le: return infix(a, "<=", b, Precedence::comparison);
    case Op::bit_and: return infix(a, "&", b, Precedence::bitwise);
    case Op::bit_or: return infix(a, "|", b, Precedence::bitwise);
    case Op::bit_xor: return infix(a, "^", b, Precedence::bitwise);
    case Op::shift_left: return infix(a, "<<", b, Precedence::shift);
    case Op::shift_right: return infix(a, ">>", b, Precedence::shift);
    case Op::neg: return prefix("-", a);
    case Op::bit_not: return prefix("~", a);
    default: return std::nullopt;
  }
}

class Operation {
 public:
  Operation(const Expr& expr, const std::vector<Code>& operands, const tir::Analyzer& known, Prelude& prelude)
      : expr_(expr),
        operands_(operands),
        known_(known),
        prelude_(prelude),
        a_(operands.front()),
        b_(operands.back()),
        from_(expr->operands[0]->dtype),
        to_(expr->dtype) {}

  Code write() {
    switch (expr_->op) {
      case Op::cast: return cast();
      case Op::bitcast: return bitcast();
      case Op::select:
      case Op::if_then_else:
        return {fmt::format("{} ? {} : {}", a_.within(Precedence::logical_or),
                            operands_[1].within(Precedence::logical_or), b_.text),
                Precedence::conditional};
      case Op::shuffle_xor: return shuffle();
      default:
        if (tir::is_comparison(expr_->op)) return plain();
        if (is_float(to_)) return on_floats();
        if (to_ == DType::boolean) return on_booleans();
        return narrowed(on_integers());
    }
  }

 private:
  bool fits(const Expr& expr) const { return fits_32_bits(expr, known_); }
  bool operands_fit() const {
    return std::ranges::all_of(expr_->operands, [&](const Expr& operand) { return fits(operand); });
  }
  Code narrowed(const Code& code) const {
    return fits(expr_) && !operands_fit() ? convert("int", code) : code;
  }

  Code plain() const {
    if (const auto code = with_operator(expr_->op, a_, b_)) return *code;
    fail("no CUDA code for {} on {}", tir::name_of(expr_->op), name_of(from_));
  }

  /// C++ computes in `int` what is narrower, and also an i64 whose operands are all held in `int`.
  Code plain_in_own_width() const {
    if (bits_of(to_) < 32) return convert(cuda_type(to_), plain());
    const bool is_shift = expr_->op == Op::shift_left || expr_->op == Op::shift_right;
    if (to_ == DType::i64 && !fits(expr_) && (is_shift || operands_fit()))
      return *with_operator(expr_->op, convert("long long", a_), b_);
    return plain();
  }

  Code helper(std::string_view name) {
    if (is_float(to_)) return call(prelude_.use(name), operands_);
    const std::string type = fits(expr_) && operands_fit() ? "int" : cuda_type(to_);
    return call(fmt::format("{}<{}>", prelude_.use(name), type), operands_);
  }

  Code cast() {
    if (is_half(from_) || is_half(to_))
      return call(prelude_.use(fmt::format("{}_to_{}", name_of(from_), name_of(to_))), operands_);
    if (to_ == DType::boolean) return infix(a_, "!=", {"0"}, Precedence::comparison);
    if (is_float(from_) && !is_float(to_))
      return call(fmt::format("{}<{}>", prelude_.use("saturate_to"), cuda_type(to_)), operands_);
    return convert(cuda_type(to_), a_);
  }

  Code bitcast() const {
    const auto is_native_float = [](DType dtype) { return is_float(dtype) && !is_half(dtype); };
    if (is_native_float(to_))
      return call(to_ == DType::f32 ? "__uint_as_float" : "__longlong_as_double", operands_);
    Code bits = a_;
    std::string type = cuda_type(from_);
    if (is_native_float(from_)) {
      bits = call(from_ == DType::f32 ? "__float_as_uint" : "__double_as_longlong", operands_);
      type = cuda_type(from_ == DType::f32 ? DType::u32 : DType::i64);
    }
    return type == cuda_type(to_) ? bits : convert(cuda_type(to_), bits);
  }

  /// CUDA splits 64-bit values itself.
  Code shuffle() const {
    const bool is_narrow = bits_of(to_) < 32;
    const Code exchanged =
        call("__shfl_xor_sync", {{"0xffffffffu"}, is_narrow ? convert("int", a_) : a_, b_});
    return is_narrow ? convert(cuda_type(to_), exchanged) : exchanged;
  }

  Code on_floats() {
    const auto library = [&](std::string_view name) {
      return call(fmt::format("{}{}", name, to_ == DType::f32 ? "f" : ""), operands_);
    };
    if (is_power_of_two(expr_)) return call("exp2f", {b_});
    switch (expr_->op) {
      case Op::min: return helper("minimum");
      case Op::max:
        return helper(to_ == DType::f32 && expr_->operands[1]->op != Op::constant ? "float_maximum"
                                                                                  : "maximum");
      case Op::rem: return library("fmod");
      case Op::abs: return library("fabs");
      case Op::round: return library("rint");
      default: return tir::is_float_function(expr_->op) ? library(tir::name_of(expr_->op)) : plain();
    }
  }

  Code on_booleans() const {
    switch (expr_->op) {
      case Op::min:
      case Op::bit_and: return infix(a_, "&&", b_, Precedence::logical_and);
      case Op::max:
      case Op::bit_or: return infix(a_, "||", b_, Precedence::logical_or);
      case Op::bit_xor: return infix(a_, "!=", b_, Precedence::comparison);
      case Op::bit_not: return prefix("!", a_);
      default: fail("no CUDA code for {} on booleans", tir::name_of(expr_->op));
    }
  }

  /// Whether C++'s operator gives the wrapped result, rather than undefined behaviour.
  bool overflow_is_harmless() const {
    const tir::Interval range = known_.bounds(expr_);
    return to_ == DType::u32 || to_ == DType::u64 || (range.min != INT64_MIN && range.max != INT64_MAX);
  }

  Code divide() {
    const bool is_floored = expr_->op == Op::floor_div || expr_->op == Op::floor_mod;
    const Expr& divisor = expr_->operands[1];
    const bool is_positive = divisor.as_int().value_or(known_.bounds(divisor).min) > 0;
    if (is_positive && (!is_floored || is_unsigned_int(to_) || known_.bounds(expr_->operands[0]).min >= 0))
      return plain_in_own_width();
    return helper(fmt::format("{}{}", is_floored ? "" : "truncating_", tir::name_of(expr_->op)));
  }

  Code shift() {
    const int64_t count = expr_->operands[1].as_int().value_or(-1);
    const bool cannot_overflow = expr_->op == Op::shift_right || overflow_is_harmless();
    if (count >= 0 && count < bits_of(to_) && cannot_overflow) return plain_in_own_width();
    return helper(tir::name_of(expr_->op));
  }

  Code on_integers() {
    switch (expr_->op) {
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::neg:
        if (overflow_is_harmless()) return plain_in_own_width();
        return helper(fmt::format("wrapping_{}", tir::name_of(expr_->op)));
      case Op::abs: return helper("wrapping_abs");
      case Op::min: return helper("minimum");
      case Op::max: return helper("maximum");
      case Op::div:
      case Op::rem:
      case Op::floor_div:
      case Op::floor_mod: return divide();
      case Op::shift_left:
      case Op::shift_right: return shift();
      default: return plain_in_own_width();
    }
  }

  const Expr& expr_;
  const std::vector<Code>& operands_;
  const tir::Analyzer& known_;
  Prelude& prelude_;
  const Code& a_;
  const Code& b_;
  DType from_;
  DType to_;
};

}  // namespace

std::string cuda_type(DType dtype) {
  switch (dtype) {
    case DType::boolean: return "bool";
    case DType::i8: return "signed char";
    case DType::i16: return "short";
    case DType::i32: return "int";
    case DType::i64: return "long long";
    case DType::u8: return "unsigned char";
    case DType::u32: return "unsigned";
    case DType::u64: return "unsigned long long";
    case DType::f32: return "float";
    case DType::f64: return "double";
    default: return "unsigned short";
  }
}

std::string cuda_type(const Expr& expr, const tir::Analyzer& known) {
  return fits_32_bits(expr, known) ? "int" : cuda_type(expr->dtype);
}

Code write_operation(const Expr& expr, const std::vector<Code>& operands, const tir::Analyzer& known,
                     Prelude& prelude) {
  if (expr->op != Op::constant) return Operation(expr, operands, known, prelude).write();
  return is_float(expr->dtype) ? float_literal(expr->dtype, expr->value.real, prelude)
                               : integer_literal(expr);
}

Code write_atomic(const tir::Atomic& atomic, const Code& element, const Code& value, Prelude& prelude) {
  constexpr std::array functions{"atomicAdd", "atomicMin", "atomicMax", "atomicAnd",
                                 "atomicOr",  "atomicXor", "atomicExch"};
  const std::string function = functions.at(static_cast<size_t>(atomic.op));
  const DType dtype = atomic.target->dtype;
  const Code address = prefix("&", element);
  const bool compares = atomic.op == tir::AtomicOp::min || atomic.op == tir::AtomicOp::max;
  if (compares && is_float(dtype))
    return call(prelude.use(atomic.op == tir::AtomicOp::min ? "atomic_minimum" : "atomic_maximum"),
                {address, value});
  // CUDA has the others only for unsigned 64-bit integers, which gives the same bits.
  const Code as_unsigned = convert("unsigned long long*", address);
  if (dtype == DType::i64 && !compares) return call(function, {as_unsigned, value});
  if (dtype == DType::f64 && atomic.op == tir::AtomicOp::exchange)
    return call("__longlong_as_double",
                {call(function, {as_unsigned, call("__double_as_longlong", {value})})});
  return call(function, {address, value});
}

}  // namespace heddle::codegen
