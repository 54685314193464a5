#pragma once

#include <nanobind/nanobind.h>

namespace heddle {

using WithoutGil = nanobind::call_guard<nanobind::gil_scoped_release>;

/// Each needs the arrays, graphs and modules to have been bound.
void bind_autodiff(nanobind::module_& module);
void bind_compute(nanobind::module_& kernels);
void bind_dlpack(nanobind::module_& module);
void bind_emulator(nanobind::module_& module);
void bind_interruption();
void bind_kernel(nanobind::module_& module);
void bind_memory(nanobind::module_& module);
void bind_sharding(nanobind::module_& module);
void bind_training(nanobind::module_& module);
void bind_tuning(nanobind::module_& module);

}  // namespace heddle
