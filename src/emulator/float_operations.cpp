// Every operation rounds in the host's current mode. Those that a GPU approximates are as exact as libm's.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "emulator/half_floats.h"
#include "emulator/lanewise.h"
#include "emulator/operations.h"

namespace heddle::emulator {
namespace {

template <class Format>
Operation half_operation(std::string_view name) {
  if (name == "widen") return lanewise([](uint16_t a) { return Format::decode(a); });
  if (name == "from.f64") return lanewise([](double a) { return Format::encode(a); });
  if (name == "add") {
    return lanewise(
        [](uint16_t a, uint16_t b) { return Format::encode(Format::decode(a) + Format::decode(b)); });
  }
  if (name == "class") {
    return lanewise([](uint16_t a, uint32_t classes) {
      const uint32_t magnitude = a & ~Format::sign;
      const uint32_t smallest_normal = Format::infinity & -Format::infinity;
      if (magnitude > Format::infinity)
        return (classes >> ((magnitude & smallest_normal >> 1) != 0) & 1) != 0;
      const int rank = (magnitude > 0) + (magnitude >= smallest_normal) + (magnitude == Format::infinity);
      return (classes >> (a == magnitude ? 6 + rank : 5 - rank) & 1) != 0;
    });
  }
  return nullptr;
}

/// The position of the value's class in LLVM's mask: NaNs, then from negative to positive infinity.
template <class T>
int class_of(T a) {
  if (std::isnan(a)) return static_cast<int>(to_register(a) >> (std::numeric_limits<T>::digits - 2) & 1);
  const int rank = std::isinf(a) ? 3 : std::isnormal(a) ? 2 : a != 0 ? 1 : 0;
  return std::signbit(a) ? 5 - rank : 6 + rank;
}

template <class T>
T smaller(T a, T b) {
  return std::isnan(a) || b < a || (a == b && std::signbit(b)) ? b : a;
}

template <class T>
T larger(T a, T b) {
  return std::isnan(a) || b > a || (a == b && std::signbit(a)) ? b : a;
}

template <class Integer, class T>
Integer truncate_saturating(T a) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(a)) return 0;
  if (a <= static_cast<T>(Limits::min())) return Limits::min();
  if (a >= static_cast<T>((Limits::max() >> 1) + 1) * 2) return Limits::max();
  return static_cast<Integer>(a);
}

template <class T>
Operation test_operation(std::string_view name) {
  if (name == "eq") return lanewise([](T a, T b) { return a == b; });
  if (name == "ne") return lanewise([](T a, T b) { return std::islessgreater(a, b); });
  if (name == "lt") return lanewise([](T a, T b) { return a < b; });
  if (name == "le") return lanewise([](T a, T b) { return a <= b; });
  if (name == "gt") return lanewise([](T a, T b) { return a > b; });
  if (name == "ge") return lanewise([](T a, T b) { return a >= b; });
  if (name == "equ") return lanewise([](T a, T b) { return !std::islessgreater(a, b); });
  if (name == "neu") return lanewise([](T a, T b) { return a != b; });
  if (name == "ltu") return lanewise([](T a, T b) { return !(a >= b); });
  if (name == "leu") return lanewise([](T a, T b) { return !(a > b); });
  if (name == "gtu") return lanewise([](T a, T b) { return !(a <= b); });
  if (name == "geu") return lanewise([](T a, T b) { return !(a < b); });
  if (name == "num") return lanewise([](T a, T b) { return !std::isunordered(a, b); });
  if (name == "nan") return lanewise([](T a, T b) { return std::isunordered(a, b); });
  if (name == "class")
    return lanewise([](T a, uint32_t classes) { return (classes >> class_of(a) & 1) != 0; });
  if (name == "frexp.exponent")
    return lanewise([](T a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; });
  return nullptr;
}

template <class T>
Operation conversion(std::string_view name) {
  if (name == "widen") return lanewise([](T a) -> double { return a; });
  if (name == "from.f64") return lanewise([](double a) { return static_cast<T>(a); });
  if (name == "from.s64") return lanewise([](int64_t a) { return static_cast<T>(a); });
  if (name == "from.u64") return lanewise([](uint64_t a) { return static_cast<T>(a); });
  if (name == "to.s64") return lanewise([](T a) { return truncate_saturating<int64_t>(a); });
  if (name == "to.u64") return lanewise([](T a) { return truncate_saturating<uint64_t>(a); });
  return test_operation<T>(name);
}

template <class T>
Operation arithmetic(std::string_view name) {
  static constexpr T nan = std::numeric_limits<T>::quiet_NaN();
  if (name == "add") return lanewise([](T a, T b) { return a + b; });
  if (name == "sub") return lanewise([](T a, T b) { return a - b; });
  if (name == "mul") return lanewise([](T a, T b) { return a * b; });
  if (name == "div") return lanewise([](T a, T b) { return a / b; });
  if (name == "rem") return lanewise([](T a, T b) { return std::fmod(a, b); });
  if (name == "fma" || name == "mad") return lanewise([](T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "neg") return lanewise([](T a) { return -a; });
  if (name == "abs") return lanewise([](T a) { return std::abs(a); });
  if (name == "copysign") return lanewise([](T sign, T magnitude) { return std::copysign(magnitude, sign); });
  if (name == "min") return lanewise([](T a, T b) { return smaller(a, b); });
  if (name == "max") return lanewise([](T a, T b) { return larger(a, b); });
  if (name == "min.NaN")
    return lanewise([](T a, T b) { return std::isunordered(a, b) ? nan : smaller(a, b); });
  if (name == "max.NaN")
    return lanewise([](T a, T b) { return std::isunordered(a, b) ? nan : larger(a, b); });
  if (name == "median")
    return lanewise([](T a, T b, T c) { return larger(smaller(a, b), smaller(larger(a, b), c)); });
  if (name == "saturate") return lanewise([](T a) { return a > 0 ? std::min(a, T{1}) : T{0}; });
  if (name == "flush") {
    return lanewise(
        [](T a) { return std::abs(a) < std::numeric_limits<T>::min() ? std::copysign(T{0}, a) : a; });
  }
  if (name == "rint") return lanewise([](T a) { return std::nearbyint(a); });
  if (name == "round") return lanewise([](T a) { return std::round(a); });
  if (name == "floor") return lanewise([](T a) { return std::floor(a); });
  if (name == "ceil") return lanewise([](T a) { return std::ceil(a); });
  if (name == "trunc") return lanewise([](T a) { return std::trunc(a); });
  if (name == "fract")
    return lanewise([](T a) { return std::min(a - std::floor(a), std::nextafter(T{1}, T{0})); });
  if (name == "rcp") return lanewise([](T a) { return 1 / a; });
  if (name == "sqrt") return lanewise([](T a) { return std::sqrt(a); });
  if (name == "rsqrt") return lanewise([](T a) -> T { return 1 / std::sqrt(double{a}); });
  if (name == "ex2") return lanewise([](T a) { return std::exp2(a); });
  if (name == "lg2") return lanewise([](T a) { return std::log2(a); });
  if (name == "exp") return lanewise([](T a) { return std::exp(a); });
  if (name == "exp10") return lanewise([](T a) { return std::pow(T{10}, a); });
  if (name == "log") return lanewise([](T a) { return std::log(a); });
  if (name == "log10") return lanewise([](T a) { return std::log10(a); });
  if (name == "sin") return lanewise([](T a) { return std::sin(a); });
  if (name == "cos") return lanewise([](T a) { return std::cos(a); });
  if (name == "sin.turns") return lanewise([](T a) -> T { return std::sin(2 * std::numbers::pi * a); });
  if (name == "cos.turns") return lanewise([](T a) -> T { return std::cos(2 * std::numbers::pi * a); });
  if (name == "tanh") return lanewise([](T a) { return std::tanh(a); });
  if (name == "ldexp") return lanewise([](T a, int32_t exponent) { return std::ldexp(a, exponent); });
  if (name == "frexp.fraction") {
    return lanewise([](T a) {
      int exponent = 0;
      return std::frexp(a, &exponent);
    });
  }
  return conversion<T>(name);
}

}  // namespace

Operation float_operation(std::string_view name, Type type) {
  if (type == types::f16) return half_operation<F16Format>(name);
  if (type == types::bf16) return half_operation<Bf16Format>(name);
  return type == types::f32 ? arithmetic<float>(name) : arithmetic<double>(name);
}

bool is_float_test(std::string_view name) { return test_operation<double>(name) != nullptr; }

}  // namespace heddle::emulator
