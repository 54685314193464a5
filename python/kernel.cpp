#include "heddle/kernel.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace heddle {

namespace nb = nanobind;

void bind_kernel(nb::module_& module) {
  using kernel::BuiltKernel;
  using kernel::Kernel;
  nb::module_ kernels = module.def_submodule("kernel");

  nb::class_<Kernel>(kernels, "Kernel")
      .def("inputs", &Kernel::inputs)
      .def("outputs", &Kernel::outputs)
      .def("to_text", &Kernel::to_text);
  nb::class_<BuiltKernel>(kernels, "BuiltKernel")
      .def("run", &BuiltKernel::run, WithoutGil())
      .def("source", &BuiltKernel::source, WithoutGil());

  const auto build = [](const Kernel& self, std::string target, std::map<std::string, int64_t> dims) {
    return kernel::build(self, {std::move(target), std::move(dims)});
  };
  kernels.def("parse", [](const nb::bytes& text) { return kernel::parse({text.c_str(), text.size()}); });
  kernels.def("vjp", &kernel::vjp, nb::arg("kernel"), nb::arg("wrt").none(), WithoutGil());
  kernels.def("jvp", &kernel::jvp, nb::arg("kernel"), nb::arg("wrt").none(), WithoutGil());
  kernels.def("build", build, WithoutGil());
}

}  // namespace heddle
