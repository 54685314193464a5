#include "elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace heddle::tools {
namespace {

double from_f16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

uint16_t to_f16(double value) {
  const int exponent = std::max(std::ilogb(value), -14);
  // A normal number's leading 1 carries into the exponent's field.
  const auto significand = static_cast<int>(std::ldexp(std::abs(value), 10 - exponent));
  return (value < 0 ? 0x8000 : 0) | (((exponent + 14) << 10) + significand);
}

const char* address_of(const Array& array, int64_t position) {
  return static_cast<const char*>(array.data()) + position * size_of(array.dtype());
}

/// Relative to an element's size plus that of a typical one, since a sum near 0 keeps its terms' errors.
double tolerance_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return 4e-3;
    case DType::bf16: return 3e-2;
    case DType::f32: return 1e-4;
    case DType::f64: return 1e-11;
    default: return 0;
  }
}

/// The median of a sample, so that a few huge elements, such as a mask's, excuse nothing.
double typical_magnitude(const Array& array) {
  std::vector<double> magnitudes;
  const int64_t stride = array.size() >> 16 | 1;
  for (int64_t position = 0; position < array.size(); position += stride) {
    const double magnitude = std::abs(element_at(array, position));
    if (std::isfinite(magnitude) && magnitude > 0) magnitudes.push_back(magnitude);
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

std::vector<int64_t> indices_of(int64_t position, std::vector<int64_t> shape) {
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent)
    *extent = std::exchange(position, position / *extent) % *extent;
  return shape;
}

std::string describe(const Array& array) {
  return fmt::format("{}[{}]", name_of(array.dtype()), fmt::join(array.shape(), ", "));
}

}  // namespace

double element_at(const Array& array, int64_t position) {
  switch (array.dtype()) {
    case DType::boolean:
    case DType::u8: return array.elements<uint8_t>()[position];
    case DType::u16: return array.elements<uint16_t>()[position];
    case DType::u32: return array.elements<uint32_t>()[position];
    case DType::u64: return static_cast<double>(array.elements<uint64_t>()[position]);
    case DType::i8: return array.elements<int8_t>()[position];
    case DType::i16: return array.elements<int16_t>()[position];
    case DType::i32: return array.elements<int32_t>()[position];
    case DType::i64: return static_cast<double>(array.elements<int64_t>()[position]);
    case DType::f16: return from_f16(array.elements<uint16_t>()[position]);
    case DType::bf16: return std::bit_cast<float>(uint32_t{array.elements<uint16_t>()[position]} << 16);
    case DType::f32: return array.elements<float>()[position];
    case DType::f64: break;
  }
  return array.elements<double>()[position];
}

void set_element(const Array& array, int64_t position, double value) {
  const auto single = static_cast<float>(value);
  switch (array.dtype()) {
    case DType::f16: array.elements<uint16_t>()[position] = to_f16(value); break;
    case DType::bf16: array.elements<uint16_t>()[position] = std::bit_cast<uint32_t>(single) >> 16; break;
    case DType::f32: array.elements<float>()[position] = single; break;
    case DType::f64: array.elements<double>()[position] = value; break;
    default:
      const auto integer = static_cast<int64_t>(std::floor(value));  // Its low bytes come first.
      std::memcpy(const_cast<char*>(address_of(array, position)), &integer, size_of(array.dtype()));
  }
}

double slack_for(DType dtype, std::string_view precision) {
  if (dtype != DType::f32 || precision == "f32") return 1;
  // TF32 has the digits of f16.
  return tolerance_of(precision == "bf16" ? DType::bf16 : DType::f16) / tolerance_of(DType::f32);
}

std::optional<std::string> find_difference(const Array& actual, const Array& expected, double slack) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape())
    return fmt::format("it is {}, but should be {}", describe(actual), describe(expected));
  const double tolerance = slack * tolerance_of(expected.dtype());
  const double typical = typical_magnitude(expected);
  // Below this, an f16 has ever fewer digits.
  const double floor = expected.dtype() == DType::f16 ? 0x1p-14 : std::numeric_limits<float>::min();
  const auto agrees = [&](int64_t position) {
    if (tolerance == 0)
      return std::memcmp(address_of(actual, position), address_of(expected, position),
                         size_of(actual.dtype())) == 0;
    const double got = element_at(actual, position);
    const double wanted = element_at(expected, position);
    if (!std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
    return std::abs(got - wanted) <= tolerance * (std::abs(wanted) + std::max(typical, floor));
  };

  int64_t first = 0;
  int64_t count = 0;
  for (int64_t position = 0; position < expected.size(); ++position) {
    if (!agrees(position) && count++ == 0) first = position;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; at [{}] it is {:.9g}, but should be {:.9g}", count,
                     expected.size(), fmt::join(indices_of(first, expected.shape()), ", "),
                     element_at(actual, first), element_at(expected, first));
}

}  // namespace heddle::tools
