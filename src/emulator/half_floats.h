#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace heddle::emulator {

/// A float of 16 bits. It is rounded in the host's current mode.
template <int fraction_bits>
struct HalfFormat {
  static constexpr int bias = (1 << (14 - fraction_bits)) - 1;
  static constexpr uint32_t sign = 0x8000;
  static constexpr uint32_t infinity = 0x7fff >> fraction_bits << fraction_bits;

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }

  static double decode(uint16_t bits) {
    const uint32_t magnitude = bits & ~sign;
    const int exponent = std::max(static_cast<int>(magnitude >> fraction_bits), 1);
    double value =
        (magnitude - ((exponent - 1) << fraction_bits)) * power_of_two(exponent - bias - fraction_bits);
    if (magnitude >= infinity) value = magnitude == infinity ? INFINITY : NAN;
    return (bits & sign) != 0 ? -value : value;
  }

  static uint16_t encode(double value) {
    if (std::isnan(value)) return 0x7fff;
    const uint32_t sign_bit = std::signbit(value) ? sign : 0;
    if (std::isinf(value)) return sign_bit | infinity;
    // Whatever overflows rounds as this does: to infinity, or down to the largest finite value.
    const double largest = power_of_two(bias + 1) * (1 - 0x1p-40);
    value = std::clamp(value, -largest, largest);
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    const double steps = std::abs(std::nearbyint(value * power_of_two(fraction_bits - exponent)));
    return sign_bit | (static_cast<uint32_t>(steps) + ((exponent + bias - 1) << fraction_bits));
  }
};

using F16Format = HalfFormat<10>;
using Bf16Format = HalfFormat<7>;

}  // namespace heddle::emulator
