#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <filesystem>
#include <string>
#include <utility>

#include "bindings.h"
#include "callbacks.h"
#include "heddle/heddle.h"

namespace heddle {

namespace nb = nanobind;

namespace {

/// As JSON, and as a table.
std::pair<std::string, std::string> describe(const TuningReport& report) {
  return {to_json(report), to_text(report)};
}

template <class Model>
std::pair<std::string, std::string> tune_watched(const Model& model, const CompileOptions& options,
                                                 const TuneOptions& tune_options, bool show_progress) {
  const SignalWatcher watcher(show_progress);
  const nb::gil_scoped_release release;
  return describe(tune(model, options, tune_options));
}

}  // namespace

void bind_tuning(nb::module_& module) {
  nb::module_ tuning = module.def_submodule("tuning");
  nb::class_<TuneOptions>(tuning, "TuneOptions")
      .def(nb::init<>())
      .def_rw("budget_seconds", &TuneOptions::budget_seconds)
      .def_rw("run", &TuneOptions::run)
      .def_rw("inputs", &TuneOptions::inputs)
      .def_rw("bundle", &TuneOptions::bundle);
  tuning.def("tune", &tune_watched<Graph>);
  tuning.def("tune", &tune_watched<std::filesystem::path>);
  tuning.def(
      "import_results",
      [](const std::filesystem::path& results, const std::filesystem::path& database) {
        return describe(import_tuning(results, database));
      },
      WithoutGil());
}

}  // namespace heddle
