#pragma once

#include "topi/tensor.h"

/// Functions of single elements, for `map` to apply. They are built from exp, erf, tanh and sqrt where that
/// is accurate, since those have vector forms.
namespace heddle::topi {

Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr sqrt(const Expr& x);
Expr tanh(const Expr& x);
Expr abs(const Expr& x);
Expr floor(const Expr& x);
Expr ceil(const Expr& x);
Expr is_nan(const Expr& x);
/// -1, 0, 1 or NaN.
Expr sign(const Expr& x);
Expr clamp(const Expr& x, const Expr& low, const Expr& high);
/// The remainder that has the divisor's sign, of integers or floats.
Expr floored_remainder(const Expr& a, const Expr& b);
/// The quotient that goes with it.
Expr floored_quotient(const Expr& a, const Expr& b);
/// A whole power by squaring, so that one of integers is exact, and wraps as products do.
Expr multiplied_out(const Expr& base, int64_t exponent);
/// In the type of `base`. A small constant exponent becomes multiplications, and 0.5 a square root.
Expr power(const Expr& base, const Expr& exponent);

Expr relu(const Expr& x);
Expr leaky_relu(const Expr& x, const Expr& slope);
Expr elu(const Expr& x, double alpha);
Expr celu(const Expr& x, double alpha);
Expr sigmoid(const Expr& x);
Expr hard_sigmoid(const Expr& x, double alpha, double beta);
Expr hard_swish(const Expr& x);
Expr swish(const Expr& x, double alpha);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr mish(const Expr& x);
Expr gelu(const Expr& x);
/// The approximation of GELU by tanh.
Expr gelu_tanh(const Expr& x);

}  // namespace heddle::topi
