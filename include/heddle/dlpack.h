#pragma once

#include <dlpack/dlpack.h>

#include <memory>

#include "heddle/array.h"

/// Sharing arrays with other libraries, with no copy. Link `Heddle::runtime`.
namespace heddle {

/// A view of a dense row-major tensor, which `owner` keeps alive. With no owner, the caller keeps it alive.
/// Pinned and managed memory count as the host's.
Array from_dlpack(const DLTensor& tensor, std::shared_ptr<const void> owner = nullptr);

/// A tensor that keeps the elements alive until its deleter is called. The emulator is `kDLExtDev`.
DLManagedTensor* to_dlpack(const Array& array);

DLDataType to_dlpack(DType dtype);
DLDevice to_dlpack(Device device);

}  // namespace heddle
