#include "topi/elementwise.h"

#include <cfloat>
#include <cmath>

#include "importer/operators.h"
#include "support/dtype.h"
#include "topi/functions.h"

namespace heddle::importer {
namespace {

using tir::Op;

Convert unary(Op op) {
  return [op](Call& call) { return topi::map_op(op, {call.input(0)}); };
}

Convert binary(Op op) {
  return [op](Call& call) { return topi::map_op(op, {call.input(0), call.input(1)}); };
}

Convert binary(const char* name, Expr (*function)(const Expr&, const Expr&)) {
  return [=](Call& call) { return topi::map(name, call.input(0), call.input(1), function); };
}

Tensor fold_inputs(Call& call, Op op) {
  return call.combine(call.inputs(), [op](const std::vector<Tensor>& parts) {
    return parts.size() == 1 ? parts[0] : topi::map_op(op, parts);
  });
}

Convert variadic(Op op) {
  return [op](Call& call) { return fold_inputs(call, op); };
}

/// A function of any type of number.
Convert numeric(const char* name, Expr (*function)(const Expr&)) {
  return [=](Call& call) { return topi::map(name, call.input(0), function); };
}

Convert activation(const char* name, Expr (*function)(const Expr&)) {
  return [=](Call& call) { return topi::map_float(name, call.input(0), function); };
}

Convert activation(const char* name, Expr (*function)(const Expr&, double), double default_alpha) {
  return [=](Call& call) {
    const double alpha = call.real("alpha", default_alpha);
    return topi::map_float(name, call.input(0), [&](const Expr& x) { return function(x, alpha); });
  };
}

Expr reciprocal(const Expr& x) { return 1 / x; }
Expr leaky_relu(const Expr& x, double alpha) { return topi::leaky_relu(x, alpha); }
Expr thresholded_relu(const Expr& x, double alpha) { return select(x > alpha, x, 0); }

Results mean(Call& call) {
  const auto count = static_cast<double>(call.inputs().size());
  return topi::map_float("mean", fold_inputs(call, Op::add),
                         [&](const Expr& total) { return total / count; });
}

Results mod(Call& call) {
  if (call.flag("fmod")) return topi::map_op(Op::rem, {call.input(0), call.input(1)});
  return topi::map("mod", call.input(0), call.input(1), topi::floored_remainder);
}

Results pow(Call& call) {
  return topi::map_all("pow", {call.input(0), call.input(1)},
                       [](const tir::Tuple& x) { return topi::power(x[0], x[1]); });
}

Results bit_shift(Call& call) {
  call.required<std::string>("direction");
  return binary(call.choice<Op>("direction", {{"LEFT", Op::shift_left}, {"RIGHT", Op::shift_right}}))(call);
}

Results is_inf(Call& call) {
  const Expr positive = tir::boolean(call.flag("detect_positive", true));
  const Expr negative = tir::boolean(call.flag("detect_negative", true));
  topi::require_float(call.input(0));
  return topi::map("is_inf", call.input(0), [&](const Expr& x) {
    return (positive && eq(x, tir::highest(x->dtype))) || (negative && eq(x, tir::lowest(x->dtype)));
  });
}

Results cast_to(DType dtype, Call& call) {
  // These concern 8-bit floats alone.
  call.ignore("saturate");
  call.ignore("round_mode");
  return topi::cast(dtype, call.input(0));
}

Results bit_cast(Call& call) {
  const DType dtype = dtype_of_onnx(call.required<int64_t>("to"));
  return topi::map("bitcast", call.input(0), [&](const Expr& x) {
    const Expr bits = x->dtype == DType::boolean ? cast(DType::u8, x) : x;
    return cast(dtype, bitcast(dtype == DType::boolean ? DType::u8 : dtype, bits));
  });
}

Results clip(Call& call) {
  if (call.opset() >= 11) return topi::clip(call.input(0), call.optional_input(1), call.optional_input(2));
  const double low = call.real("min", -FLT_MAX);
  const double high = call.real("max", FLT_MAX);
  return topi::map_float("clip", call.input(0), [&](const Expr& x) { return topi::clamp(x, low, high); });
}

Results prelu(Call& call) {
  topi::require_broadcasts_to(call.input(1), call.input(0).shape());
  return topi::map("prelu", call.input(0), call.input(1), topi::leaky_relu);
}

Results selu(Call& call) {
  const double alpha = call.real("alpha", 1.6732632423543772);
  const double gamma = call.real("gamma", 1.0507009873554805);
  return topi::map_float("selu", call.input(0), [&](const Expr& x) { return topi::elu(x, alpha) * gamma; });
}

Results hard_sigmoid(Call& call) {
  const double alpha = call.real("alpha", 0.2);
  const double beta = call.real("beta", 0.5);
  return topi::map_float("hard_sigmoid", call.input(0),
                         [&](const Expr& x) { return topi::hard_sigmoid(x, alpha, beta); });
}

Results shrink(Call& call) {
  const double bias = call.real("bias", 0);
  const double limit = call.real("lambd", 0.5);
  return topi::map("shrink", call.input(0), [&](const Expr& element) {
    const Expr x = is_float(element->dtype) ? topi::widen(element) : cast(DType::f64, element);
    return cast(element->dtype, select(x < -limit, x + bias, select(x > limit, x - bias, 0)));
  });
}

topi::UnaryFunction gelu_of(Call& call) {
  return call.choice<topi::UnaryFunction>("approximate", {{"none", topi::gelu}, {"tanh", topi::gelu_tanh}});
}

Results gated(Call& call, const topi::UnaryFunction& activate) {
  topi::require_float(call.input(0));
  topi::require_shape(call.input(1), call.input(0).shape());
  return topi::map("gate", call.input(0), call.input(1), [&](const Expr& gate, const Expr& value) {
    return cast(gate->dtype, activate(topi::widen(gate)) * topi::widen(value));
  });
}

Results swiglu(Call& call) {
  const double alpha = call.real("alpha", 1);
  return gated(call, [&](const Expr& gate) { return topi::swish(gate, alpha); });
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", unary(Op::abs)},
      {"Acos", unary(Op::acos)},
      {"Acosh", unary(Op::acosh)},
      {"Add", binary(Op::add)},
      {"And", binary(Op::bit_and)},
      {"Asin", unary(Op::asin)},
      {"Asinh", unary(Op::asinh)},
      {"Atan", unary(Op::atan)},
      {"Atanh", unary(Op::atanh)},
      {"BitCast", bit_cast},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary(Op::bit_and)},
      {"BitwiseNot", unary(Op::bit_not)},
      {"BitwiseOr", binary(Op::bit_or)},
      {"BitwiseXor", binary(Op::bit_xor)},
      {"Cast", [](Call& call) { return cast_to(dtype_of_onnx(call.required<int64_t>("to")), call); }},
      {"CastLike", [](Call& call) { return cast_to(call.input(1).dtype(), call); }, {}, {1}},
      {"Ceil", unary(Op::ceil)},
      {"Celu", activation("celu", topi::celu, 1)},
      {"Clip", clip},
      {"Cos", unary(Op::cos)},
      {"Cosh", unary(Op::cosh)},
      {"Div", binary(Op::div)},
      {"Elu", activation("elu", topi::elu, 1)},
      {"Equal", binary(Op::eq)},
      {"Erf", unary(Op::erf)},
      {"Exp", unary(Op::exp)},
      {"Expm1", unary(Op::expm1)},
      {"Floor", unary(Op::floor)},
      {"GeGLU", [](Call& call) { return gated(call, gelu_of(call)); }},
      {"Gelu", [](Call& call) { return topi::map_float("gelu", call.input(0), gelu_of(call)); }},
      {"Greater", binary("gt", tir::operator>)},
      {"GreaterOrEqual", binary("ge", tir::operator>=)},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", activation("hard_swish", topi::hard_swish)},
      {"Identity", [](Call& call) { return call.results({call.operand(0)}); }},
      {"IsInf", is_inf},
      {"IsNaN", numeric("is_nan", topi::is_nan)},
      {"LeakyRelu", activation("leaky_relu", leaky_relu, 0.01)},
      {"Less", binary(Op::lt)},
      {"LessOrEqual", binary(Op::le)},
      {"Log", unary(Op::log)},
      {"Log1p", unary(Op::log1p)},
      {"Max", variadic(Op::max)},
      {"Mean", mean},
      {"Min", variadic(Op::min)},
      {"Mish", activation("mish", topi::mish)},
      {"Mod", mod},
      {"Mul", binary(Op::mul)},
      {"Neg", unary(Op::neg)},
      {"Not", unary(Op::bit_not)},
      {"Or", binary(Op::bit_or)},
      {"PRelu", prelu},
      {"Pow", pow},
      {"Reciprocal", activation("reciprocal", reciprocal)},
      {"Relu", numeric("relu", topi::relu)},
      {"Round", unary(Op::round)},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", activation("sigmoid", topi::sigmoid)},
      {"Sign", numeric("sign", topi::sign)},
      {"Sin", unary(Op::sin)},
      {"Sinh", unary(Op::sinh)},
      {"Softplus", activation("softplus", topi::softplus)},
      {"Softsign", activation("softsign", topi::softsign)},
      {"Sqrt", unary(Op::sqrt)},
      {"Sub", binary(Op::sub)},
      {"Sum", variadic(Op::add)},
      {"SwiGLU", swiglu},
      {"Swish", activation("swish", topi::swish, 1)},
      {"Tan", unary(Op::tan)},
      {"Tanh", unary(Op::tanh)},
      {"ThresholdedRelu", activation("thresholded_relu", thresholded_relu, 1)},
      {"Where", [](Call& call) { return topi::where(call.input(0), call.input(1), call.input(2)); }},
      {"Xor", binary(Op::bit_xor)},
  };
}

}  // namespace heddle::importer
