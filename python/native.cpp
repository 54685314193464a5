// The private half of the Python package. Arrays cross as bytes with a type name, so that NumPy alone decides
// what a dtype is, and every argument has been checked by the time it arrives here.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "bindings.h"
#include "callbacks.h"
#include "commands.h"
#include "heddle/heddle.h"

namespace heddle {
namespace {

namespace nb = nanobind;

/// Paths and a model's names need not be UTF-8, and that must not hide the error that quotes them.
void translate_error(const std::exception_ptr& exception, void* python_class) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "backslashreplace"));
    PyErr_SetObject(static_cast<PyObject*>(python_class), message.ptr());
  }
}

void bind_error(nb::module_& module) {
  PyObject* error = PyErr_NewExceptionWithDoc("heddle.Error", "Every failure that a caller can cause.",
                                              PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate_error, error);
}

/// A view of a DLPack tensor on the CPU as integers, if its elements are bfloat16.
nb::object bfloat16_bits(nb::handle object) {
  constexpr nb::dlpack::dtype bfloat16{static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
  nb::ndarray<nb::device::cpu> tensor;
  if (!nb::try_cast(object, tensor, /*convert=*/false) || tensor.dtype() != bfloat16) return nb::none();
  const std::vector<size_t> shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  using Tensor = decltype(tensor);
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::ndarray<nb::numpy, uint16_t>(tensor.data(), shape.size(), shape.data(), owner,
                                          tensor.stride_ptr())
      .cast();
}

void bind_arrays(nb::module_& module) {
  module.def("bfloat16_bits", &bfloat16_bits);
  nb::enum_<DType> dtypes(module, "DType");
  for (int number = 0; number <= static_cast<int>(DType::f64); ++number) {
    const auto dtype = static_cast<DType>(number);
    dtypes.value(std::string(name_of(dtype)).c_str(), dtype);
  }

  using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  const auto view = [](Array* self, DType dtype, std::vector<int64_t> shape, const Bytes& bytes) {
    new (self) Array(dtype, std::move(shape), const_cast<uint8_t*>(bytes.data()));
  };
  const auto bytes = [](const Array& array) {
    return nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>(array.data(), {array.bytes()});
  };
  nb::class_<Array>(module, "Array")
      .def("__init__", view, nb::keep_alive<1, 4>())
      .def_prop_ro("dtype", &Array::dtype)
      .def_prop_ro("shape", &Array::shape)
      .def_prop_ro("bytes", bytes, nb::rv_policy::reference_internal);

  nb::class_<DimRange>(module, "DimRange")
      .def(nb::init<int64_t, int64_t, int64_t>())
      .def_ro("min", &DimRange::min)
      .def_ro("max", &DimRange::max);

  nb::class_<ValueInfo>(module, "ValueInfo")
      .def_ro("name", &ValueInfo::name)
      .def_ro("dtype", &ValueInfo::dtype)
      .def_ro("shape", &ValueInfo::shape)
      .def_ro("ranges", &ValueInfo::ranges);
}

void bind_runtime(nb::module_& module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<std::string, std::optional<int>>(), nb::arg("device"), nb::arg("threads").none());

  nb::class_<Context>(module, "Context")
      .def("run", nb::overload_cast<const Arrays&, Arrays>(&Context::run), Interruptible())
      .def("run_in_stream", nb::overload_cast<const Arrays&, Arrays, uintptr_t>(&Context::run),
           Interruptible())
      .def("wait", &Context::wait, WithoutGil())
      .def("to_device", &Context::to_device, WithoutGil())
      .def("to_host", &Context::to_host, WithoutGil())
      .def("device", &Context::device)
      .def("state", &Context::state, WithoutGil())
      .def("reset", &Context::reset, WithoutGil());

  const auto save = [](const Module& self, const std::filesystem::path& path, bool strip) {
    self.save(path, {.strip = strip});
  };
  nb::class_<Module>(module, "Module")
      .def("inputs", &Module::inputs, nb::rv_policy::copy)
      .def("outputs", &Module::outputs, nb::rv_policy::copy)
      .def("state", &Module::state, nb::rv_policy::copy)
      .def("rank", &Module::rank)
      .def("run", &Module::run, Interruptible())
      .def("context", &Module::context, WithoutGil())
      .def("save", save, Interruptible())
      .def("report_json", [](const Module& self) { return to_json(self.report()); })
      .def("source", [](const Module& self, const std::string& kind) {
        const std::string text = self.source(kind);
        return nb::bytes(text.data(), text.size());
      });
  module.def("load", &load, WithoutGil());

  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("is_available", &DeviceInfo::is_available)
      .def_ro("target", &DeviceInfo::target)
      .def_ro("description", &DeviceInfo::description);
  module.def("devices", &devices, WithoutGil());
}

void bind_compiler(nb::module_& module) {
  nb::class_<ShardingOptions>(module, "ShardingOptions")
      .def(nb::init<>())
      .def_rw("mesh", &ShardingOptions::mesh)
      .def_rw("shardings", &ShardingOptions::shardings)
      .def_rw("groups", &ShardingOptions::groups);

  nb::class_<CompileOptions>(module, "CompileOptions")
      .def("__init__", [](CompileOptions* self) { new (self) CompileOptions{.on_warning = warn_in_python}; })
      .def_rw("target", &CompileOptions::target)
      .def_rw("targets", &CompileOptions::targets)
      .def_rw("shapes", &CompileOptions::shapes)
      .def_rw("dims", &CompileOptions::dims)
      .def_rw("state", &CompileOptions::state)
      .def("set_precision",
           [](CompileOptions& self, const std::string& name) { self.precision = parse_precision(name); })
      .def_rw("memory_limit", &CompileOptions::memory_limit)
      .def_rw("prefetch", &CompileOptions::prefetch)
      .def_rw("winograd", &CompileOptions::winograd)
      .def_rw("sharding", &CompileOptions::sharding)
      .def_rw("tuning_db", &CompileOptions::tuning_db)
      .def_rw("require_tuned", &CompileOptions::require_tuned)
      .def_rw("cache", &CompileOptions::cache)
      .def_rw("outputs", &CompileOptions::outputs)
      .def_rw("optimize", &CompileOptions::optimize)
      .def_rw("dump_dir", &CompileOptions::dump_dir);

  nb::class_<Graph>(module, "Graph").def("to_text", [](const Graph& self) {
    const std::string text = self.to_text();
    return nb::bytes(text.data(), text.size());
  });
  module.def("parse_bytes", &parse_bytes);
  module.def("from_onnx", &from_onnx, WithoutGil());
  module.def("from_onnx_bytes", [](const nb::bytes& serialized) {
    const std::string_view view(serialized.c_str(), serialized.size());
    const nb::gil_scoped_release release;
    return from_onnx_bytes(view);
  });
  module.def("compile", nb::overload_cast<Graph, const CompileOptions&>(&compile), Interruptible());
  module.def("compile_file", nb::overload_cast<const std::filesystem::path&, const CompileOptions&>(&compile),
             Interruptible());
  module.def("clear_cache", &clear_cache, WithoutGil());
}

/// The arguments are paths only to get the file system's encoding.
int run_command(const std::vector<std::filesystem::path>& arguments) {
  std::vector<const char*> argv{"heddle"};
  for (const std::filesystem::path& argument : arguments) argv.push_back(argument.c_str());
  return tools::heddle_command(static_cast<int>(argv.size()), argv.data());
}

}  // namespace
}  // namespace heddle

NB_MODULE(_native, module) {
  module.attr("version") = HEDDLE_VERSION;
  heddle::bind_error(module);
  heddle::bind_interruption();
  heddle::bind_arrays(module);
  heddle::bind_runtime(module);
  heddle::bind_compiler(module);
  heddle::bind_dlpack(module);
  heddle::bind_emulator(module);
  heddle::bind_autodiff(module);
  heddle::bind_kernel(module);
  heddle::bind_memory(module);
  heddle::bind_sharding(module);
  heddle::bind_training(module);
  heddle::bind_tuning(module);
  module.def("run_command", &heddle::run_command, heddle::WithoutGil());
}
