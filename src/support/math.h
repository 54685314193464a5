#pragma once

#include <bit>
#include <cstdint>

namespace heddle {

/// Arrays, weights and arena slots start at a multiple of this: a cache line, and the widest vector.
inline constexpr int64_t buffer_alignment = 64;

/// Whether `a / b`, which rounds towards zero, is more than the true quotient.
constexpr bool division_rounds_up(int64_t a, int64_t b) { return a % b != 0 && (a < 0) != (b < 0); }
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (division_rounds_up(a, b) ? 1 : 0); }
constexpr int64_t floor_mod(int64_t a, int64_t b) { return a % b + (division_rounds_up(a, b) ? b : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
/// The nearest powers of two.
constexpr int64_t ceil_power(int64_t a) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(a)); }
constexpr int64_t floor_power(int64_t a) { return static_cast<int64_t>(std::bit_floor<uint64_t>(a)); }

}  // namespace heddle
