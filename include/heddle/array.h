#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace heddle {

/// Element types. Module files store these numbers, so new ones go at the end.
enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };

/// "f32", "i64", "bool" and so on.
std::string_view name_of(DType dtype);
size_t size_of(DType dtype);

/// Where an array's elements are.
struct Device {
  enum class Kind : uint8_t { cpu, cuda, rocm, emulator };
  bool operator==(const Device&) const = default;

  Kind kind = Kind::cpu;
  int index = 0;
};

/// "cpu", "cuda:0", "rocm:1" or "emulator".
std::string name_of(Device device);

/// A dense row-major array, in host memory unless it says otherwise. Copies share their elements.
class Array {
 public:
  Array() = default;
  /// Allocates elements, aligned for any vector width, and leaves them unset.
  Array(DType dtype, std::vector<int64_t> shape);
  /// Views `data`, which `owner` keeps alive. With no owner, the caller keeps it alive.
  Array(DType dtype, std::vector<int64_t> shape, void* data, std::shared_ptr<const void> owner = nullptr,
        Device device = {});

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t bytes() const { return static_cast<size_t>(size_) * size_of(dtype_); }
  void* data() const { return data_.get(); }
  Device device() const { return device_; }
  bool is_on_host() const { return device_.kind == Device::Kind::cpu; }

  /// The elements of an array on the host as `T`, which must have the size of the element type.
  template <class T>
  std::span<T> elements() const {
    require_element_size(sizeof(T));
    return {static_cast<T*>(data()), static_cast<size_t>(size_)};
  }

  /// The same elements under another shape of equal size.
  Array reshaped(std::vector<int64_t> shape) const;

 private:
  void require_element_size(size_t size) const;

  DType dtype_ = DType::f32;
  std::vector<int64_t> shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<void> data_;
  Device device_;
};

}  // namespace heddle
