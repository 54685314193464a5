#include "heddle/array.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "support/dtype.h"
#include "support/error.h"
#include "support/math.h"

namespace heddle {
namespace {

constexpr size_t huge_page_bytes = size_t{2} << 20;

int64_t count_elements(DType dtype, const std::vector<int64_t>& shape) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      fail("{} is not a possible array type", describe_type(dtype, shape));
    }
  }
  return bytes / static_cast<int64_t>(size_of(dtype));
}

}  // namespace

std::string name_of(Device device) {
  switch (device.kind) {
    case Device::Kind::cuda: return fmt::format("cuda:{}", device.index);
    case Device::Kind::rocm: return fmt::format("rocm:{}", device.index);
    case Device::Kind::emulator: return "emulator";
    case Device::Kind::cpu: break;
  }
  return "cpu";
}

Array::Array(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(count_elements(dtype_, shape_)) {
  // Kernels stream through large arrays, where huge pages save most of the TLB misses.
  const bool is_large = bytes() >= huge_page_bytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? huge_page_bytes : buffer_alignment, std::max<size_t>(bytes(), 1)) !=
      0) {
    fail("out of memory: {} needs {} bytes", describe_type(dtype_, shape_), bytes());
  }
  if (is_large) madvise(memory, bytes(), MADV_HUGEPAGE);
  data_ = std::shared_ptr<void>(memory, std::free);
}

Array::Array(DType dtype, std::vector<int64_t> shape, void* data, std::shared_ptr<const void> owner,
             Device device)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(count_elements(dtype_, shape_)),
      data_(std::move(owner), data),
      device_(device) {}

Array Array::reshaped(std::vector<int64_t> shape) const {
  Array result(dtype_, std::move(shape), data(), data_, device_);
  if (result.size() != size_) {
    fail("cannot view {} as {}", describe_type(dtype_, shape_), describe_type(dtype_, result.shape()));
  }
  return result;
}

void Array::require_element_size(size_t size) const {
  if (!is_on_host())
    fail("cannot read an array that is on \"{}\"; copy it to the host first", name_of(device_));
  if (size != size_of(dtype_))
    fail("cannot read {} as {}-byte elements", describe_type(dtype_, shape_), size);
}

}  // namespace heddle
