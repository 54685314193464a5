#include "topi/functions.h"

#include <cmath>
#include <numbers>

#include "support/dtype.h"

namespace heddle::topi {
namespace {

using tir::Op;

/// Beyond this, the rounding errors of the multiplications add up to more than that of `pow`.
constexpr int64_t largest_expanded_exponent = 8;

Expr float_power(const Expr& base, const Expr& exponent) {
  if (exponent->op == Op::constant) {
    const double value = exponent->value.real;
    // Unlike sqrt, pow takes minus infinity and minus zero as positive.
    Expr root = sqrt(select(eq(base, tir::lowest(base->dtype)), -base, base + 0));
    if (value == 0.5) return root;
    if (value == -0.5) return 1 / root;
    if (value == std::floor(value) && std::abs(value) <= largest_expanded_exponent)
      return multiplied_out(base, static_cast<int64_t>(value));
  }
  return apply(Op::pow, {base, exponent});
}

}  // namespace

Expr exp(const Expr& x) { return apply(Op::exp, {x}); }
Expr log(const Expr& x) { return apply(Op::log, {x}); }
Expr sqrt(const Expr& x) { return apply(Op::sqrt, {x}); }
Expr tanh(const Expr& x) { return apply(Op::tanh, {x}); }
Expr abs(const Expr& x) { return apply(Op::abs, {x}); }
Expr floor(const Expr& x) { return apply(Op::floor, {x}); }
Expr ceil(const Expr& x) { return apply(Op::ceil, {x}); }
Expr is_nan(const Expr& x) { return ne(x, x); }
Expr sign(const Expr& x) { return select(x > 0, 1, select(x < 0, -1, x * 0)); }
Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return min(max(x, low), high); }

Expr floored_quotient(const Expr& a, const Expr& b) {
  if (!is_float(a->dtype)) return floor_div(a, b);
  // Division alone may round up to a whole number that the quotient falls short of, as in 1 / 0.1.
  const Expr x = widen(a);
  const Expr y = widen(b);
  const Expr rest = apply(Op::rem, {x, y});
  const Expr truncated = apply(Op::round, {(x - rest) / y});
  const Expr floored = select(ne(rest, 0) && ne(rest < 0, y < 0), truncated - 1, truncated);
  return cast(a->dtype, select(eq(y, 0), apply(Op::floor, {x / y}), floored));
}

Expr floored_remainder(const Expr& a, const Expr& b) {
  if (!is_float(a->dtype)) return floor_mod(a, b);
  const Expr rest = apply(Op::rem, {a, b});
  const Expr signed_zero = select(b < 0, tir::float_constant(a->dtype, -0.0), 0.0);
  return select(eq(rest, 0), signed_zero, select(ne(rest < 0, b < 0), rest + b, rest));
}

Expr multiplied_out(const Expr& base, int64_t exponent) {
  if (exponent < 0) return multiplied_out(1 / base, -exponent);
  if (exponent == 0) return tir::int_constant(base->dtype, 1);
  if (exponent == 1) return base;
  const Expr half = multiplied_out(base, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * base;
}

Expr power(const Expr& base, const Expr& exponent) {
  const DType working = is_float(base->dtype) ? working_dtype(base->dtype) : DType::f64;
  const Expr result = float_power(cast(working, base), cast(working, exponent));
  if (is_float(base->dtype)) return cast(base->dtype, result);
  // A GPU's pow may fall just short of a whole number, which the cast would turn into the one before.
  const Expr nearest = apply(Op::round, {result});
  return cast(base->dtype, select(abs(result - nearest) <= abs(result) * 0x1p-50, nearest, result));
}

Expr relu(const Expr& x) { return max(x, 0); }
Expr leaky_relu(const Expr& x, const Expr& slope) { return select(x < 0, x * slope, x); }
Expr elu(const Expr& x, double alpha) { return select(x < 0, apply(Op::expm1, {x}) * alpha, x); }
Expr celu(const Expr& x, double alpha) { return select(x < 0, apply(Op::expm1, {x / alpha}) * alpha, x); }
Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-x)); }
Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
Expr hard_swish(const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Expr swish(const Expr& x, double alpha) { return x * sigmoid(alpha == 1 ? x : x * alpha); }

Expr softplus(const Expr& x) {
  // Both terms take the same side at 0, so that the derivative there is right.
  return select(x > 0, x, 0) + apply(Op::log1p, {exp(select(x > 0, -x, x))});
}

Expr softsign(const Expr& x) { return x / (1 + abs(x)); }

Expr mish(const Expr& x) {
  // tanh(log(1 + e)) is n / (n + 2) with n = e * (e + 2). That is 1 long before the clamp, which keeps n
  // finite.
  const Expr e = exp(min(x, 30));
  const Expr n = e * (e + 2);
  return x * (n / (n + 2));
}

Expr gelu(const Expr& x) { return x * 0.5 * (1 + apply(Op::erf, {x * (1 / std::numbers::sqrt2)})); }

Expr gelu_tanh(const Expr& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel for negative u.
  return x * sigmoid((x + x * x * x * 0.044715) * std::sqrt(8 / std::numbers::pi));
}

}  // namespace heddle::topi
