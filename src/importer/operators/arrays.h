#pragma once

#include <algorithm>

#include "importer/call.h"
#include "support/dtype.h"

/// The lists that attributes hold, as vectors for `Call::constant`.
namespace heddle::importer {

inline Array int_array(const Ints& values) {
  Array array(DType::i64, {std::ssize(values)});
  std::ranges::copy(values, array.elements<int64_t>().begin());
  return array;
}

inline Array float_array(const Floats& values) {
  Array array(DType::f32, {std::ssize(values)});
  for (int64_t i = 0; i < array.size(); ++i) write_float(array, i, values[i]);
  return array;
}

}  // namespace heddle::importer
