#include "bindings.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "heddle/heddle.h"

namespace heddle {

void bind_sharding(nanobind::module_& module) {
  module.def_submodule("sharding").def("propagate", &propagate_shardings, WithoutGil());
}

}  // namespace heddle
