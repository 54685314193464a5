#include "heddle/compute.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace heddle {

namespace nb = nanobind;

void bind_compute(nb::module_& kernels) {
  using kernel::Expr;
  using kernel::Tensor;
  using Exprs = const std::vector<Expr>&;

  nb::class_<Expr>(kernels, "Expr")
      .def("dtype", &Expr::dtype)
      .def("known_value", &Expr::known_value)
      .def("to_text", &Expr::to_text);
  nb::class_<Tensor>(kernels, "Tensor")
      .def("name", &Tensor::name)
      .def("dtype", &Tensor::dtype)
      .def("shape", &Tensor::shape)
      .def("load", &Tensor::operator());

  kernels.def("constant", &kernel::constant);
  kernels.def("dimension", &kernel::dimension);
  kernels.def("axis", &kernel::axis);
  kernels.def("variable", &kernel::variable);
  kernels.def("apply", &kernel::apply);
  kernels.def("cast", &kernel::cast);
  kernels.def("bitcast", &kernel::bitcast);
  kernels.def("reduce", [](const std::string& name, Exprs terms, Exprs axes, Exprs left, Exprs right,
                           Exprs merged, Exprs identity) {
    return kernel::reduce(name, terms, axes, {left, right, merged, identity});
  });
  kernels.def("placeholder", &kernel::placeholder);
  kernels.def("compute", &kernel::compute);
}

}  // namespace heddle
