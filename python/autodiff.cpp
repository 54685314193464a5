#include "heddle/autodiff.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace heddle {

void bind_autodiff(nanobind::module_& module) {
  using Names = std::vector<std::string>;
  const auto reverse = [](const Graph& graph, const Names& wrt, const Names& of, bool recompute) {
    return vjp(graph, wrt, {.of = of, .recompute = recompute});
  };
  const auto forward = [](const Graph& graph, const Names& wrt, const Names& of) {
    return jvp(graph, wrt, {.of = of});
  };
  module.def_submodule("autodiff").def("vjp", reverse, WithoutGil()).def("jvp", forward, WithoutGil());
}

}  // namespace heddle
