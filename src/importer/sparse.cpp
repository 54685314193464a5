#include "importer/sparse.h"

#include <cstring>

#include "importer/limits.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::importer {

Array to_dense(const std::vector<int64_t>& shape, const Array& values, const Array& indices) {
  const Array type(values.dtype(), shape, nullptr);
  if (type.bytes() > most_sparse_bytes)
    fail("it is sparse and stands for {}, and the limit is 2 GiB", describe_type(type.dtype(), shape));
  const std::vector<int64_t> extents = indices.shape().size() == 1 ? std::vector{type.size()} : shape;
  if (indices.dtype() != DType::i64 || indices.size() != values.size() * std::ssize(extents)) {
    fail("it has {} values, but its indices are {}", values.size(),
         describe_type(indices.dtype(), indices.shape()));
  }
  Array dense(type.dtype(), shape);
  std::memset(dense.data(), 0, dense.bytes());
  const size_t width = size_of(dense.dtype());
  const int64_t* index = indices.elements<int64_t>().data();
  for (int64_t k = 0; k < values.size(); ++k) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*index < 0 || *index >= extent)
        fail("index {} is out of range for an axis of size {}", *index, extent);
      position = position * extent + *index++;
    }
    std::memcpy(static_cast<char*>(dense.data()) + position * width,
                static_cast<const char*>(values.data()) + k * width, width);
  }
  return dense;
}

}  // namespace heddle::importer
