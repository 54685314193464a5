#include "commands.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "bench.h"
#include "check.h"
#include "command_line.h"
#include "compile_flags.h"
#include "inspect.h"
#include "report_page.h"
#include "run.h"
#include "tune.h"

namespace heddle::tools {
namespace {

struct Flags {
  std::string model;
  CompileFlags compile;
  RunFlags run;
  BenchOptions bench;
  CheckOptions check;
  TuneFlags tune;
  std::string module_path;
  SaveOptions save;
  bool json = false;
  std::string source_kind;
  PageOptions page;
};

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& description, Flags& flags) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("model", flags.model, "An ONNX file, or a module from `heddle compile`")->required();

  const auto add = [&](const char* option, auto& value, const char* type, const char* help) {
    command.add_option(option, value, help)->type_name(type)->allow_extra_args(false)->group("Compiling");
  };
  add("--target", flags.compile.targets, "TARGET",
      "cpu (this machine), cpu:x86-64-v3, cuda:sm_90, nvptx:sm_90, rocm:gfx942 and so on; repeat it for "
      "variants");
  add("--shape", flags.compile.shapes, "NAME=1x3x224x224", "Fix or name an input's dimensions");
  add("--dim", flags.compile.dims, "NAME=SIZE|MIN..MAX[:TYPICAL]",
      "Fix a named dimension, or give its range");
  add("--state", flags.compile.state, "OUTPUT=INPUT",
      "Feed an output to an input on the next run: 'present.*=past.*'");
  add("--grad", flags.compile.gradients, "NAME",
      "Also return the gradient of this input or weight, or of all that a glob matches");
  add("--precision", flags.compile.precision, "f16|bf16|tf32",
      "Round the factors of a float32 model's products");
  command.get_option("--precision")->check(CLI::IsMember({"f32", "tf32", "f16", "bf16"}).description(""));
  add("--memory-limit", flags.compile.memory_limit, "128MiB", "Stream the weights that do not fit in this");
  add("--mesh", flags.compile.sharding.mesh, "a=2,b=2", "Spread the model over a mesh of devices");
  add("--shard", flags.compile.sharding.shardings, R"(NAME=[{"a"},{}])",
      "Annotate a value, or all that a glob matches");
  add("--shard-group", flags.compile.sharding.groups, "NAME,NAME", "Make values share a sharding");
  add("--shardings", flags.compile.sharding.file, "FILE.json",
      "Read the mesh, shardings and groups from a file");
  add("--value", flags.compile.outputs, "NAME", "Return this value instead of the model's outputs");
  add("--tuning-db", flags.compile.tuning_db, "FILE", "Take the schedules that `heddle tune` found");
  command.add_flag("--require-tuned", flags.compile.require_tuned, "Fail if a kernel has no record in that")
      ->needs("--tuning-db")
      ->group("Compiling");
  add("--dump-dir", flags.compile.dump_dir, "DIR", "Write the program as text after each step");
  command.add_flag("--no-optimize", flags.compile.no_optimize, "Give each node its own plain kernel")
      ->group("Compiling");
  command.add_flag("--no-winograd", flags.compile.no_winograd, "Sum each window of a convolution directly")
      ->group("Compiling");
  command
      .add_flag("--no-prefetch", flags.compile.no_prefetch,
                "Read each streamed weight just before its kernel")
      ->group("Compiling");
  command.add_flag("--no-cache", flags.compile.no_cache, "Neither read nor fill the compile cache")
      ->group("Compiling");
  return command;
}

void refuse_to_replace(const std::string& model, const std::string& output) {
  std::error_code error;
  if (std::filesystem::equivalent(model, output, error))
    throw UsageError("the output would replace the model");
}

void add_compile(CLI::App& app, Flags& flags) {
  CLI::App& command = add_command(app, "compile", "Compile a model to a module file", flags);
  command.add_option("-o,--output", flags.module_path, "The module to write")->type_name("FILE")->required();
  command.add_flag("--strip", flags.save.strip, "Leave out the sources that `inspect --source` shows");
  command.callback([&] {
    if (!is_module_file(flags.model)) refuse_to_replace(flags.model, flags.module_path);
    open_model(flags.model, flags.compile).save(flags.module_path, flags.save);
  });
}

void add_run(CLI::App& app, Flags& flags) {
  CLI::App& command = add_command(app, "run", "Run a model once", flags);
  flags.run.add_to(command);
  flags.run.add_output_dir_to(command);
  command.callback([&] {
    const Arrays inputs = flags.run.load_inputs();  // First, so that a mistyped path costs no compile.
    run(open_model(flags.model, flags.compile), inputs, flags.run);
  });
}

void add_bench(CLI::App& app, Flags& flags) {
  CLI::App& command = add_command(app, "bench", "Measure latency, and time per kernel", flags);
  flags.run.add_to(command);
  command.add_option("--seconds", flags.bench.seconds, "How long to measure")
      ->type_name("S")
      ->check(CLI::Range(0.0, 3600.0).description(""))
      ->capture_default_str();
  command.add_flag("--json", flags.bench.json, "Print JSON");
  command.add_option("--trace", flags.bench.trace_path, "Write a timeline for Perfetto")->type_name("FILE");
  command.callback([&] {
    if (std::isnan(flags.bench.seconds)) throw UsageError("--seconds takes a number");
    const Arrays inputs = flags.run.load_inputs();
    bench(open_model(flags.model, flags.compile), inputs, flags.run.options, flags.bench);
  });
}

void add_tune(CLI::App& app, Flags& flags) {
  CLI::App& command = add_command(app, "tune", "Search for faster schedules", flags);
  flags.run.add_to(command);
  flags.tune.add_to(command);
  command.callback([&] { tune_command(flags.model, flags.compile, flags.run, flags.tune); });
}

void add_inspect(CLI::App& app, Flags& flags) {
  CLI::App& command = add_command(app, "inspect", "Show a model's kernels and memory", flags);
  CLI::Option* json = command.add_flag("--json", flags.json, "Print JSON");
  CLI::Option* source = command.add_option("--source", flags.source_kind, "Print the program at one stage")
                            ->check(CLI::IsMember({"relay", "tir", "source", "asm"}))
                            ->excludes(json);
  CLI::Option* html =
      command.add_option("--html", flags.page.path, "Time the model, and write a page about it")
          ->type_name("FILE")
          ->excludes(json, source);
  flags.run.add_to(command);
  CLI::Option* no_run =
      command.add_flag("--no-run", flags.page.skips_run, "Write the page without times")->needs(html);
  for (const char* option : {"--input", "--device", "--threads"})
    command.get_option(option)->needs(html)->excludes(no_run);
  command.callback([&flags, html] {
    if (*html) refuse_to_replace(flags.model, flags.page.path);
    const Arrays inputs = flags.run.load_inputs();
    const Module module = open_model(flags.model, flags.compile);
    if (*html) {
      write_report_page(module, flags.model, inputs, flags.run.options, flags.page);
    } else if (!flags.source_kind.empty()) {
      fmt::print("{}", module.source(flags.source_kind));
    } else if (flags.json) {
      fmt::print("{}\n", to_json(module.report()));
    } else {
      print_summary(module);
    }
  });
}

void add_check(CLI::App& app, Flags& flags) {
  CLI::App& command = add_command(app, "check", "Test each operator's kernels, or a model's values", flags);
  CLI::Option* model = command.get_option("model")->required(false)->description("An ONNX file");
  flags.run.add_to(command);
  for (const char* option : {"--input", "--shape", "--dim", "--value", "--grad"})
    command.get_option(option)->needs(model);
  command.add_option("--op", flags.check.pattern, "Only these operators or cases: 'Softmax*'")
      ->type_name("GLOB")
      ->excludes(model);
  command.add_option("--against", flags.check.against, "Compare with this, not with unoptimised code")
      ->check(CLI::IsMember({"onnxruntime"}))
      ->needs(model)
      ->excludes("--grad");
  command.add_option("--junit", flags.check.junit_path, "Write the results as JUnit XML")->type_name("FILE");
  CLI::Option* bundle =
      command
          .add_option("--bundle", flags.check.bundle_dir, "Write the cases for `heddle-run --check` instead")
          ->type_name("DIR")
          ->excludes(model, "--junit", "--device");
  command.callback([&flags, model, bundle] {
    CompileOptions options = to_options(flags.compile);
    options.cache = false;  // The compiler is what is being checked.
    if (*bundle) {
      write_bundle(options, flags.check);
    } else if (!*model) {
      check_operators(options, flags.run.options, flags.check);
    } else if (is_module_file(flags.model)) {
      throw UsageError("a module has no reference to be checked against; give the ONNX file");
    } else {
      check_model(read_graph(flags.model, flags.compile), flags.model, flags.run.load_inputs(), options,
                  flags.run.options, flags.check);
    }
  });
}

void add_cache(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("cache", "Show or empty the compile cache");
  const CLI::Option* clear = command.add_flag("--clear")->description("Remove every module from it");
  command.callback([clear] {
    if (*clear) clear_cache();
    const CacheInfo cache = describe_cache();
    const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
    fmt::print("folder   {}\nmodules  {}\nsize     {:.1f} of {:.1f} MiB\n", cache.folder.string(),
               cache.modules, mebibytes(cache.bytes), mebibytes(cache.limit_bytes));
  });
}

void add_devices(CLI::App& app) {
  app.add_subcommand("devices", "List the devices, and what is missing")->callback([] {
    for (const DeviceInfo& device : devices()) {
      const std::string target = device.target.empty() ? "" : fmt::format(" (--target {})", device.target);
      fmt::print("{:<9} {}{}{}\n", device.name, device.is_available ? "" : "missing: ", device.description,
                 target);
    }
  });
}

}  // namespace

int heddle_command(int argc, const char* const* argv) {
  CLI::App app("Heddle compiles ONNX models to native code.", "heddle");
  // Left to CLI11, a mistyped command would be reported as a missing one.
  app.require_subcommand(0, 1)->callback([&] {
    if (app.get_subcommands().empty())
      throw UsageError("give a command: compile, run, bench, tune, check, inspect, cache or devices");
  });
  Flags flags;
  add_compile(app, flags);
  add_run(app, flags);
  add_bench(app, flags);
  add_tune(app, flags);
  add_check(app, flags);
  add_inspect(app, flags);
  add_cache(app);
  add_devices(app);
  return execute(app, argc, argv);
}

}  // namespace heddle::tools
