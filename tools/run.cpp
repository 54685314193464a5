#include "run.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>

#include "files.h"
#include "heddle/npy.h"
#include "input_files.h"

namespace heddle::tools {
namespace {

namespace fs = std::filesystem;

/// A name from a model may hold anything, "../" included, and two may become alike once they are made safe.
std::string safe_file_name(const std::string& name, std::set<std::string>& taken) {
  constexpr size_t longest_stem = 200;
  std::string stem = name.substr(0, longest_stem);
  const auto is_unsafe = [](unsigned char c) {
    return c > 127 || (std::isalnum(c) == 0 && c != '.' && c != '-');
  };
  std::ranges::replace_if(stem, is_unsafe, '_');
  if (stem.empty() || stem.front() == '.' || stem.front() == '-') stem.replace(0, 1, "_");

  std::string file_name = stem + ".npy";
  for (int copy = 2; !taken.insert(file_name).second; ++copy)
    file_name = fmt::format("{}-{}.npy", stem, copy);
  return file_name;
}

/// The module's outputs, and then those that feed its state.
std::vector<std::string> in_order(const Module& module, Arrays outputs) {
  std::vector<std::string> names;
  for (const ValueInfo& output : module.outputs()) {
    names.push_back(output.name);
    outputs.erase(output.name);
  }
  for (const auto& [name, array] : outputs) names.push_back(name);
  return names;
}

}  // namespace

void RunFlags::add_to(CLI::App& command) {
  command
      .add_option("-i,--input", inputs, "An input from a .npy, .npz or .pb file, or all that a file names")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  command
      .add_option("--device", options.device,
                  "auto (the target's real device), cpu, cuda:N, rocm:N or emulator")
      ->capture_default_str();
  command.add_option("--threads", options.threads, "By default, one for each available CPU")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
}

void RunFlags::add_output_dir_to(CLI::App& command) {
  command.add_option("--output-dir", output_dir, "Write each output to DIR/<name>.npy")->type_name("DIR");
}

Arrays RunFlags::load_inputs() const { return tools::load_inputs(inputs); }

void run(const Module& module, const Arrays& inputs, const RunFlags& flags) {
  const Arrays outputs = module.run(inputs, flags.options);
  if (module.rank() != 0) return;
  if (!flags.output_dir.empty()) make_folder(flags.output_dir);
  std::set<std::string> file_names;
  for (const std::string& name : in_order(module, outputs)) {
    const Array& array = outputs.at(name);
    const std::vector<Dim> shape(array.shape().begin(), array.shape().end());
    std::string line = fmt::format("{}: {}", name, describe_type({name, array.dtype(), shape}));
    if (!flags.output_dir.empty()) {
      const fs::path path = fs::path(flags.output_dir) / safe_file_name(name, file_names);
      save_npy(path, array);
      line += " -> " + path.string();
    }
    fmt::print("{}\n", line);
  }
}

}  // namespace heddle::tools
