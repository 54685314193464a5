#include "runtime/trials/samples.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "runtime/file.h"
#include "support/dtype.h"

namespace heddle::runtime::trials {
namespace {

/// Elements repeat after this many. It is prime, so that no likely slip in an index lands on an equal one.
constexpr int64_t period = 16381;

/// Up to a few thousand of the elements that were written.
std::vector<double> some_elements(const Array& array) {
  const size_t size = size_of(array.dtype());
  const std::string unwritten(size, static_cast<char>(unwritten_byte));
  std::vector<double> elements;
  for (int64_t position = 0; position < array.size(); position += array.size() >> 12 | 1) {
    if (bytes_of(array).substr(position * size, size) != unwritten)
      elements.push_back(read_float(array, position));
  }
  return elements;
}

/// A median, so that a few huge elements, such as a mask's, excuse nothing.
double typical_magnitude(const Array& array) {
  std::vector<double> elements = some_elements(array);
  std::erase_if(elements, [](double element) { return !std::isfinite(element) || element == 0; });
  if (elements.empty()) return 0;
  const auto middle = elements.begin() + std::ssize(elements) / 2;
  std::ranges::nth_element(elements, middle, {}, [](double element) { return std::abs(element); });
  return std::abs(*middle);
}

}  // namespace

Array sample_array(DType dtype, std::vector<int64_t> shape, const Values& values, uint32_t seed) {
  Array array(dtype, std::move(shape));
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> real(values.is_signed ? -0.25 : 0.03125, 0.25);
  std::uniform_int_distribution<int64_t> integer(0, dtype == DType::boolean ? 1 : values.largest_integer);
  const int64_t fresh = std::min(array.size(), period);
  for (int64_t position = 0; position < fresh; ++position) {
    if (is_float(dtype)) {
      write_float(array, position, real(random));
    } else {
      write_int(array, position, integer(random));
    }
  }
  auto* bytes = static_cast<char*>(array.data());
  const size_t block = fresh * size_of(dtype);
  for (size_t at = block; at < array.bytes(); at += block)
    std::memcpy(bytes + at, bytes, std::min(block, array.bytes() - at));
  return array;
}

bool is_informative(const Array& result) {
  if (!is_float(result.dtype())) return true;
  const std::vector<double> elements = some_elements(result);
  return 100 * std::ranges::count_if(elements, [](double element) { return !std::isfinite(element); }) <=
         std::ssize(elements);
}

bool agrees(const Array& actual, const Array& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) return false;
  if (bytes_of(actual) == bytes_of(expected)) return true;
  if (!is_float(expected.dtype())) return false;
  const double typical = typical_magnitude(expected);
  for (int64_t position = 0; position < expected.size(); ++position) {
    const double got = read_float(actual, position);
    const double wanted = read_float(expected, position);
    const bool is_close = std::isfinite(wanted)
                              ? std::abs(got - wanted) <= tolerance * (std::abs(wanted) + typical)
                              : got == wanted || (std::isnan(got) && std::isnan(wanted));
    if (!is_close) return false;
  }
  return true;
}

}  // namespace heddle::runtime::trials
