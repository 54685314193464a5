#pragma once

#include <vector>

#include "heddle/array.h"

namespace heddle::importer {

/// Zeros, but for `values`. Each has in `indices` its row-major position, or a row of coordinates.
Array to_dense(const std::vector<int64_t>& shape, const Array& values, const Array& indices);

}  // namespace heddle::importer
