#pragma once

#include <algorithm>

#include "heddle/array.h"

namespace heddle {

/// An array with the same elements, in memory of its own.
inline Array copy_of(const Array& array) {
  Array copy(array.dtype(), array.shape());
  std::copy_n(static_cast<const char*>(array.data()), array.bytes(), static_cast<char*>(copy.data()));
  return copy;
}

}  // namespace heddle
