#include "codegen/fast_math.h"

#include <numbers>

#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

namespace {

/// The coefficients, constant term first. Those written out below are minimax fits.
using Polynomial = std::vector<double>;

Expr evaluate(const Polynomial& polynomial, const Expr& x) {
  Expr sum = polynomial.back();
  for (size_t i = polynomial.size() - 1; i-- > 0;) sum = sum * x + polynomial[i];
  return sum;
}

/// exp(x) = 2^n * exp(r), with n the nearest integer to x / ln 2.
Expr fast_exp(const Expr& unclamped) {
  constexpr double ln2_high = 0.693359375;  // Few bits, so that its product with n is exact.
  constexpr double ln2_low = std::numbers::ln2 - ln2_high;
  // Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits. 126 more makes that the exponent
  // field of 2^(n - 1), which unlike 2^n exists for n = 128, and is 0 at the lower clamp: no slow subnormals
  // arise.
  constexpr double shifter = 0x1.8p23 + 126;
  const Expr x = min(max(unclamped, -87.3), 89.0);
  const Expr shifted = x * std::numbers::log2e + shifter;
  const Expr n = shifted - shifter;
  const Expr r = x - n * ln2_high - n * ln2_low;
  const Expr half_scale = bitcast(DType::f32, apply(Op::shift_left, {bitcast(DType::u32, shifted), 23}));
  const Polynomial twice_exp{2, 2, 0.999999868, 0.33333041, 0.0833367798, 0.0167374716, 0.00276291198};
  return evaluate(twice_exp, r) * half_scale;
}

Expr fast_expm1(const Expr& x) {
  Polynomial series{1};
  for (int k = 2; k <= 8; ++k) series.push_back(series.back() / k);
  return select(apply(Op::abs, {x}) < 0.5, x * evaluate(series, x), fast_exp(x) - 1);
}

/// Beyond 1, this takes a small number from 1, so that `1 + erf(x)` keeps all the digits that f32 leaves it.
Expr fast_erf(const Expr& x) {
  const Polynomial near_zero{1.12837912,    -0.376123261,  0.112801792,
                             -0.0267112822, 0.00491751273, -0.000563124574};
  const Polynomial eighth_root_of_rest{0.793580275,   -0.261784385,   -0.0404041245, 0.0185156943,
                                       0.00297670204, -0.00166059333, 0.000169148608};
  const Expr magnitude = apply(Op::abs, {x});
  Expr rest = evaluate(eighth_root_of_rest, min(magnitude, 4.0) - 1);
  for (int i = 0; i < 3; ++i) rest = rest * rest;
  const Expr far = 1 - rest;
  return select(magnitude < 1, x * evaluate(near_zero, x * x), select(x < 0, -far, far));
}

Expr fast_tanh(const Expr& x) {
  constexpr double limit = 8.7;  // Where the function has rounded to 1.
  const Polynomial p{1, 0.134032151, 0.00352193867, 2.10437609e-05, 1.39620812e-08};
  const Polynomial q{1, 0.467365397, 0.0259772253, 0.000332875687, 8.02389429e-07};
  const Expr square = x * x;
  const Expr ratio = x * evaluate(p, square) / evaluate(q, square);
  return min(max(select(square > limit * limit, x, ratio), -1.0), 1.0);
}

Expr expand(const Expr& call) {
  if (call->dtype != DType::f32) return call;
  switch (call->op) {
    case Op::exp: return fast_exp(call->operands[0]);
    case Op::expm1: return fast_expm1(call->operands[0]);
    case Op::erf: return fast_erf(call->operands[0]);
    case Op::tanh: return fast_tanh(call->operands[0]);
    default: return call;
  }
}

}  // namespace

void expand_math(Func& func) {
  map_exprs(func.body, [](const Expr& expr) { return rewrite(expr, expand); });
}

}  // namespace heddle::codegen
