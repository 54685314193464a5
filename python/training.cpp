#include "heddle/training.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace heddle {

namespace nb = nanobind;

void bind_training(nb::module_& module) {
  using Rate = std::optional<double>;
  nb::module_ training = module.def_submodule("training");
  nb::class_<SGD>(training, "SGD")
      .def(nb::init<Rate, double, double>(), nb::arg("learning_rate").none(), nb::arg("momentum"),
           nb::arg("weight_decay"));
  nb::class_<Adam>(training, "Adam")
      .def(nb::init<Rate, double, double, double, double, bool>(), nb::arg("learning_rate").none(),
           nb::arg("beta1"), nb::arg("beta2"), nb::arg("epsilon"), nb::arg("weight_decay"),
           nb::arg("decoupled_weight_decay"));
  const auto make_step = [](const Graph& graph, const Optimizer& optimizer, std::string loss,
                            std::vector<std::string> wrt, bool recompute, int64_t seed) {
    return train(graph, optimizer, {std::move(loss), std::move(wrt), recompute, seed});
  };
  training.def("train", make_step, WithoutGil()).def("for_inference", &for_inference, WithoutGil());
}

}  // namespace heddle
