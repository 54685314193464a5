#include "heddle/dlpack.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <memory>
#include <utility>

#include "bindings.h"
#include "heddle/error.h"

namespace heddle {
namespace {

namespace nb = nanobind;

// A capsule's name tells whether a consumer has taken its tensor.
constexpr const char* fresh = "dltensor";
constexpr const char* taken = "used_dltensor";

DLManagedTensor* fresh_tensor_in(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, fresh) == 0) return nullptr;
  return static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, fresh));
}

void release(DLManagedTensor* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}

Array from_capsule(nb::handle capsule) {
  DLManagedTensor* tensor = fresh_tensor_in(capsule.ptr());
  if (tensor == nullptr) throw Error("its __dlpack__ gave no unused DLPack capsule");
  PyCapsule_SetName(capsule.ptr(), taken);
  return from_dlpack(tensor->dl_tensor, std::shared_ptr<DLManagedTensor>(tensor, release));
}

nb::object to_capsule(const Array& array) {
  return nb::steal(
      PyCapsule_New(to_dlpack(array), fresh, [](PyObject* capsule) { release(fresh_tensor_in(capsule)); }));
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("from_capsule", &from_capsule);
  module.def("to_capsule", &to_capsule);
  module.def("device_name", [](const Array& array) { return name_of(array.device()); });
  module.def("dlpack_device", [](const Array& array) {
    const DLDevice device = to_dlpack(array.device());
    return std::pair(static_cast<int>(device.device_type), static_cast<int>(device.device_id));
  });
}

}  // namespace heddle
