#include "bindings.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "heddle/emulator.h"

namespace heddle {

namespace nb = nanobind;

void bind_emulator(nb::module_& module) {
  using emulator::Argument;
  using emulator::LaunchShape;
  using Sizes = std::array<int64_t, 3>;

  nb::enum_<Argument::Passing>(module, "Passing")
      .value("buffer", Argument::Passing::buffer)
      .value("unset_buffer", Argument::Passing::unset_buffer)
      .value("by_value", Argument::Passing::value);
  nb::class_<Argument>(module, "Argument").def(nb::init<Array, Argument::Passing>(), nb::keep_alive<1, 2>());
  nb::class_<LaunchShape>(module, "LaunchShape").def(nb::init<Sizes, Sizes, int64_t>());

  module.def("emulate", [](std::string code, const std::string& kernel, const LaunchShape& shape,
                           const std::vector<Argument>& arguments) {
    KernelCounters counters;
    {
      const nb::gil_scoped_release release;
      counters = emulator::launch(std::move(code), kernel, shape, arguments);
    }
    nb::dict fields;
    fields["global_bytes_read"] = counters.global_bytes_read;
    fields["global_bytes_written"] = counters.global_bytes_written;
    fields["sectors_read"] = counters.sectors_read;
    fields["sectors_written"] = counters.sectors_written;
    fields["accesses_by_width"] = counters.accesses_by_width;
    fields["bank_conflicts"] = counters.bank_conflicts;
    fields["instructions"] = counters.instructions;
    fields["matrix_instructions"] = counters.matrix_instructions;
    fields["shared_bytes_read"] = counters.shared_bytes_read;
    fields["shared_bytes_written"] = counters.shared_bytes_written;
    return fields;
  });
}

}  // namespace heddle
