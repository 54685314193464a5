#include "heddle/dlpack.h"

#include <vector>

#include "support/dtype.h"
#include "support/error.h"

namespace heddle {
namespace {

constexpr uint8_t boolean_code = 6;  // kDLBool, which DLPack 0.8 added.

DType dtype_of(DLDataType type) {
  for (int number = 0; number <= static_cast<int>(DType::f64); ++number) {
    const DLDataType known = to_dlpack(static_cast<DType>(number));
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1)
      return static_cast<DType>(number);
  }
  fail("its element type is not supported (DLPack's code {}, with {} bits and {} lanes)", type.code,
       type.bits, type.lanes);
}

Device device_of(DLDevice device) {
  switch (static_cast<int>(device.device_type)) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLCUDAManaged:
    case kDLROCMHost: return {};
    case kDLCUDA: return {Device::Kind::cuda, device.device_id};
    case kDLROCM: return {Device::Kind::rocm, device.device_id};
    case kDLExtDev: return {Device::Kind::emulator, device.device_id};
    default:
      fail("it is on a kind of device that Heddle does not use (DLPack's type {})",
           static_cast<int>(device.device_type));
  }
}

/// The stride of an axis of one element is never used, so it may be anything.
void require_row_major(const Array& array, std::span<const int64_t> strides) {
  int64_t expected = 1;
  for (size_t axis = strides.size(); axis-- > 0 && array.size() > 0;) {
    if (array.shape()[axis] != 1 && strides[axis] != expected) {
      fail("it is not contiguous and row-major: {} has the strides [{}]",
           describe_type(array.dtype(), array.shape()), join(strides));
    }
    expected *= array.shape()[axis];
  }
}

}  // namespace

Array from_dlpack(const DLTensor& tensor, std::shared_ptr<const void> owner) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) fail("it has no shape");
  void* data = tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
  Array array(dtype_of(tensor.dtype), {tensor.shape, tensor.shape + tensor.ndim}, data, std::move(owner),
              device_of(tensor.device));
  if (data == nullptr && array.size() > 0) fail("it has no data");
  if (tensor.strides != nullptr) require_row_major(array, {tensor.strides, array.shape().size()});
  return array;
}

DLManagedTensor* to_dlpack(const Array& array) {
  struct Exported {
    Array array;
    std::vector<int64_t> strides;
    DLManagedTensor tensor;
  };
  std::vector<int64_t> strides(array.shape().size(), 1);
  for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * array.shape()[axis];
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the next statement names the device.
  auto* exported = new Exported{array, std::move(strides)};
  exported->tensor = {
      .dl_tensor = {.data = array.data(),
                    .device = to_dlpack(array.device()),
                    .ndim = static_cast<int>(array.shape().size()),
                    .dtype = to_dlpack(array.dtype()),
                    .shape = const_cast<int64_t*>(exported->array.shape().data()),
                    .strides = exported->strides.data()},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  return &exported->tensor;
}

DLDataType to_dlpack(DType dtype) {
  const auto with_code = [&](uint8_t code) {
    return DLDataType{code, static_cast<uint8_t>(bits_of(dtype)), 1};
  };
  if (dtype == DType::boolean) return with_code(boolean_code);
  if (dtype == DType::bf16) return with_code(kDLBfloat);
  return with_code(is_float(dtype) ? kDLFloat : is_signed_int(dtype) ? kDLInt : kDLUInt);
}

DLDevice to_dlpack(Device device) {
  switch (device.kind) {
    case Device::Kind::cuda: return {kDLCUDA, device.index};
    case Device::Kind::rocm: return {kDLROCM, device.index};
    case Device::Kind::emulator: return {kDLExtDev, device.index};
    case Device::Kind::cpu: break;
  }
  return {kDLCPU, 0};
}

}  // namespace heddle
