#pragma once

#include <vector>

#include "heddle/array.h"

/// Made-up operands, and the comparison of what kernels make of them.
namespace heddle::runtime::trials {

/// Floats are small enough that sums of thousands of products stay near 1.
struct Values {
  bool is_signed = true;  ///< False suits a logarithm or a root.
  int64_t largest_integer = 1;
};

/// The same arguments give the same elements.
Array sample_array(DType dtype, std::vector<int64_t> shape, const Values& values, uint32_t seed);

/// What a result holds before a kernel runs, so that an element that it skips is seen. As a float it is NaN.
inline constexpr int unwritten_byte = 0xff;
/// Whether nearly all that was written is finite, so that agreeing with it means something.
bool is_informative(const Array& result);

/// Integers must be equal, as must infinities and the places of NaNs. Other floats may differ by `tolerance`
/// of their own size plus that of a typical element.
bool agrees(const Array& actual, const Array& expected, double tolerance);

}  // namespace heddle::runtime::trials
