#include "heddle/memory.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace heddle {

namespace nb = nanobind;

void bind_memory(nb::module_& module) {
  const auto plan = [](const std::vector<std::array<int64_t, 3>>& triples, std::optional<int64_t> capacity,
                       double seconds) {
    std::vector<BufferLifetime> buffers;
    for (const auto& [start, end, size] : triples) buffers.push_back({start, end, size});
    return plan_memory(buffers, {capacity, seconds});
  };
  module.def_submodule("memory").def("plan", plan, nb::arg("buffers"), nb::arg("capacity").none(),
                                     nb::arg("seconds"), WithoutGil());
}

}  // namespace heddle
