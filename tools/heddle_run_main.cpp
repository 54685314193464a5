#include <CLI/CLI.hpp>
#include <iostream>

#include "bundle.h"
#include "heddle/trials.h"
#include "run.h"

int main(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == "--worker") return heddle::serve_trials(argv[2]);
  CLI::App app("Run a compiled Heddle module. This program holds no compiler.", "heddle-run");
  std::string path;
  std::string bundle;
  std::string junit_path;
  heddle::tools::RunFlags flags;
  CLI::Option* module_option = app.add_option("module", path, "A file from `heddle compile`");
  flags.add_to(app);
  flags.add_output_dir_to(app);
  CLI::Option* check =
      app.add_option("--check", bundle, "Check and time a bundle from `heddle check --bundle`")
          ->type_name("DIR")
          ->excludes(module_option, "--input", "--output-dir");
  app.add_option("--junit", junit_path, "Write the results as JUnit XML")->type_name("FILE")->needs(check);
  CLI::Option* tune = app.add_option("--tune", bundle, "Check and time a bundle from `heddle tune --bundle`")
                          ->type_name("DIR")
                          ->excludes(module_option, check, "--input", "--output-dir");
  app.callback([&] {
    if (*tune) {
      heddle::time_bundle(bundle, "/proc/self/exe", flags.options);
      std::cout << (std::filesystem::path(bundle) / "results.json").string() << '\n';
    } else if (*check) {
      heddle::tools::check_bundle(bundle, flags.options, junit_path);
    } else if (*module_option) {
      const heddle::Module module = heddle::load(path);
      heddle::tools::run(module, flags.load_inputs(), flags);
    } else {
      throw heddle::tools::UsageError("a module is required, or --check or --tune with a bundle");
    }
  });
  return heddle::tools::execute(app, argc, argv);
}
