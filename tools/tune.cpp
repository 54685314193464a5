#include "tune.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <map>

namespace heddle::tools {
namespace {

double parse_seconds(const std::string& text) {
  static const std::map<std::string, double> units{{"", 1},   {"ms", 1e-3}, {"s", 1},
                                                   {"m", 60}, {"min", 60},  {"h", 3600}};
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = units.find(end);
  if (error != std::errc() || unit == units.end() || !std::isfinite(number) || number <= 0)
    throw UsageError(fmt::format("--budget takes a time such as 90s, 5m or 1h, not \"{}\"", text));
  return number * unit->second;
}

TuningReport tune_model(const std::string& model, const CompileFlags& compile, const RunFlags& run,
                        const TuneFlags& flags) {
  if (model.empty()) throw UsageError("give a model to tune, or --results");
  if (is_module_file(model)) throw UsageError("a module is already compiled; tune the ONNX file");
  const CompileOptions options = to_options(compile);
  const TuneOptions tune_options{parse_seconds(flags.budget), run.options, run.load_inputs(), flags.bundle};
  return compile.gradients.empty() ? tune(model, options, tune_options)
                                   : tune(read_graph(model, compile), options, tune_options);
}

}  // namespace

void TuneFlags::add_to(CLI::App& command) {
  command.get_option("model")->required(false)->description("An ONNX file");
  command.get_option("--tuning-db")->required()->description("The database to add to, made if need be");
  command.add_option("--budget", budget, "How long the whole session may take")
      ->type_name("TIME")
      ->capture_default_str();
  CLI::Option* writes =
      command.add_option("--bundle", bundle, "Write the candidates for `heddle-run --tune` instead")
          ->type_name("DIR")
          ->excludes("--device");
  command.add_option("--results", results, "Import what `heddle-run --tune` measured")
      ->type_name("DIR")
      ->excludes(writes);
  command.add_flag("--json", json, "Print JSON");
}

void tune_command(const std::string& model, const CompileFlags& compile, const RunFlags& run,
                  const TuneFlags& flags) {
  const TuningReport report = flags.results.empty() ? tune_model(model, compile, run, flags)
                                                    : import_tuning(flags.results, compile.tuning_db);
  fmt::print("{}", flags.json ? to_json(report) + '\n' : to_text(report));
}

}  // namespace heddle::tools
