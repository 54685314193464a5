#include "heddle/kernel.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <tuple>
#include <utility>

#include "bindings.h"
#include "callbacks.h"

namespace heddle {
namespace {

namespace nb = nanobind;
using kernel::BuiltKernel;
using kernel::Kernel;
using kernel::Schedule;
using kernel::TargetInfo;
using Sizes = std::map<std::string, int64_t>;

/// Python gets a schedule of its own, since it may keep it.
kernel::Rule to_rule(nb::object callable) {
  if (callable.is_none()) return {};
  return [callback = Callback(std::move(callable))](Schedule& s) {
    callback.with_gil([&](const nb::object& rule) {
      const nb::object copy = nb::cast(s, nb::rv_policy::copy);
      rule(copy);
      s = nb::cast<const Schedule&>(copy);
    });
  };
}

void register_operator(const std::string& domain, const std::string& type, nb::object define,
                       nb::object rule) {
  // The registry holds these until the process ends, and with them whatever their globals hold.
  nb::set_leak_warnings(false);
  const auto define_node = [callback = Callback(std::move(define))](const kernel::OperatorCall& node) {
    return callback.with_gil([&](const nb::object& function) {
      return nb::cast<Kernel>(function(nb::cast(node.inputs, nb::rv_policy::copy),
                                       nb::cast(node.attributes, nb::rv_policy::copy)));
    });
  };
  kernel::register_operator(domain, type, {define_node, to_rule(std::move(rule))});
}

/// A schedule can change, so its methods keep the GIL.
void bind_schedule(nb::module_& kernels) {
  nb::class_<TargetInfo>(kernels, "TargetInfo")
      .def_ro("name", &TargetInfo::name)
      .def_ro("is_gpu", &TargetInfo::is_gpu)
      .def_ro("vector_bytes", &TargetInfo::vector_bytes)
      .def_ro("vector_registers", &TargetInfo::vector_registers)
      .def_ro("l1_bytes", &TargetInfo::l1_bytes)
      .def_ro("l2_bytes", &TargetInfo::l2_bytes)
      .def_ro("warp_size", &TargetInfo::warp_size)
      .def_ro("max_threads", &TargetInfo::max_threads)
      .def_ro("shared_bytes", &TargetInfo::shared_bytes)
      .def_ro("matrix_instructions", &TargetInfo::matrix_instructions);
  nb::class_<Schedule>(kernels, "Schedule")
      .def(nb::init<const Kernel&, const std::string&, const kernel::Choices&>())
      .def(nb::init<const Schedule&>())
      .def("apply", &Schedule::apply)
      .def("apply_default", &Schedule::apply_default)
      .def("trace", &Schedule::trace)
      .def("replay", &Schedule::replay)
      .def("choose", &Schedule::choose)
      .def("choices", &Schedule::choices)
      .def("target", &Schedule::target)
      .def("blocks", &Schedule::blocks)
      .def("loops", &Schedule::loops)
      .def("extent", &Schedule::extent)
      .def("kernel", &Schedule::kernel)
      .def("lowered", &Schedule::lowered);
}

void bind_building(nb::module_& kernels) {
  nb::class_<BuiltKernel>(kernels, "BuiltKernel")
      .def("run", &BuiltKernel::run, Interruptible())
      .def("source", &BuiltKernel::source, WithoutGil());
  const auto build = [](const Kernel& self, std::string target, Sizes dims) {
    return kernel::build(self, {std::move(target), std::move(dims)});
  };
  kernels.def("build", build, Interruptible());
  kernels.def("build_schedule", [](const Schedule& shared, const Sizes& dims) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): others may change it.
    const Schedule own = shared;
    SignalWatcher signals;
    const nb::gil_scoped_release release;
    return kernel::build(own, dims);
  });
}

auto tune_schedule(const Kernel& self, nb::object callable, const std::string& target, const Sizes& dims,
                   double budget_seconds, const RunOptions& run) {
  const kernel::Rule rule = to_rule(std::move(callable));
  SignalWatcher signals;
  const nb::gil_scoped_release release;
  const auto [schedule, outcome] = kernel::tune(self, rule, {target, dims}, {budget_seconds, run});
  return std::tuple(schedule, outcome.speedup, outcome.candidates, outcome.failures);
}

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::module_ kernels = module.def_submodule("kernel");
  bind_compute(kernels);
  nb::class_<Kernel>(kernels, "Kernel")
      .def("inputs", &Kernel::inputs)
      .def("outputs", &Kernel::outputs)
      .def("to_text", &Kernel::to_text);
  kernels.def("define", &kernel::define);
  kernels.def("parse", [](const nb::bytes& text) { return kernel::parse({text.c_str(), text.size()}); });
  kernels.def("vjp", &kernel::vjp, nb::arg("kernel"), nb::arg("wrt").none(), WithoutGil());
  kernels.def("jvp", &kernel::jvp, nb::arg("kernel"), nb::arg("wrt").none(), WithoutGil());
  bind_schedule(kernels);
  bind_building(kernels);
  kernels.def("tune", &tune_schedule, nb::arg("kernel"), nb::arg("rule").none(), nb::arg("target"),
              nb::arg("dims"), nb::arg("budget_seconds"), nb::arg("run"));
  kernels.def("register_operator", &register_operator, nb::arg("domain"), nb::arg("op_type"),
              nb::arg("define"), nb::arg("rule").none());
  kernels.def("unregister_operator", &kernel::unregister_operator);
}

}  // namespace heddle
