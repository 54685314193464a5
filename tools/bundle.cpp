#include "bundle.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "check_log.h"
#include "elements.h"
#include "files.h"
#include "heddle/npy.h"
#include "scripts.h"

namespace heddle::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* list_file = "cases.json";
constexpr const char* module_file = "module.heddle";
constexpr int timed_runs = 9;

fs::path folder_of_case(const fs::path& bundle, size_t number) {
  return bundle / fmt::format("{:04}", number);
}

fs::path array_file(const fs::path& folder, std::string_view role, size_t number) {
  return folder / fmt::format("{}-{}.npy", role, number);
}

void save_arrays(const fs::path& folder, std::string_view role, const std::vector<ValueInfo>& ports,
                 const Arrays& arrays) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const Array& array = arrays.at(ports[i].name);
    // NumPy has no bfloat16, so its bits are stored.
    const DType stored = array.dtype() == DType::bf16 ? DType::u16 : array.dtype();
    save_npy(array_file(folder, role, i), Array(stored, array.shape(), array.data()));
  }
}

/// Fills `to` with copies of `from`, from that axis on, and returns where it ends.
char* repeat(const Array& stored, const char* from, const Array& whole, char* to, size_t axis = 0) {
  size_t row_bytes = size_of(stored.dtype());
  for (size_t inner = axis + 1; inner < stored.shape().size(); ++inner) row_bytes *= stored.shape()[inner];
  if (std::equal(stored.shape().begin() + axis, stored.shape().end(), whole.shape().begin() + axis))
    return std::copy_n(from, axis < stored.shape().size() ? row_bytes * stored.shape()[axis] : row_bytes, to);
  for (int64_t row = 0; row < whole.shape()[axis]; ++row)
    to = repeat(stored, from + row % stored.shape()[axis] * row_bytes, whole, to, axis + 1);
  return to;
}

/// Nothing if a rank or a size is known only once the module has run.
std::optional<std::vector<int64_t>> fixed_shape(const ValueInfo& port) {
  if (!port.shape) return std::nullopt;
  std::vector<int64_t> shape;
  for (const Dim& dim : *port.shape) {
    if (!std::holds_alternative<int64_t>(dim)) return std::nullopt;
    shape.push_back(std::get<int64_t>(dim));
  }
  return shape;
}

Array load_repeated(const fs::path& path, const ValueInfo& port) {
  const Array stored = load_npy(path);
  const std::vector<int64_t> shape = fixed_shape(port).value_or(stored.shape());
  Array array(port.dtype, shape);
  if (array.bytes() == 0) return array;
  if (stored.bytes() == 0 || stored.shape().size() != shape.size() ||
      size_of(stored.dtype()) != size_of(port.dtype))
    throw Error(fmt::format("\"{}\" does not fit {}", path.string(), describe_type(port)));
  repeat(stored, static_cast<const char*>(stored.data()), array, static_cast<char*>(array.data()));
  return array;
}

Arrays load_arrays(const fs::path& folder, std::string_view role, const std::vector<ValueInfo>& ports) {
  Arrays arrays;
  for (size_t i = 0; i < ports.size(); ++i)
    arrays[ports[i].name] = load_repeated(array_file(folder, role, i), ports[i]);
  return arrays;
}

std::vector<std::string> read_case_names(const fs::path& bundle) {
  std::ifstream file(bundle / list_file);
  if (!file) {
    throw Error(fmt::format("\"{}\" is not a bundle: it has no {}; make one with `heddle check --bundle`",
                            bundle.string(), list_file));
  }
  try {
    std::vector<std::string> names;
    for (const auto& entry : nlohmann::json::parse(file))
      names.push_back(entry.at("name").get<std::string>());
    return names;
  } catch (const nlohmann::json::exception& error) {
    throw Error(fmt::format("\"{}\" is damaged: {}", (bundle / list_file).string(), error.what()));
  }
}

KernelSpeed measure(const Module& module, Context& context, const Arrays& inputs) {
  std::vector<double> runs(timed_runs);
  for (double& seconds : runs) {
    for (const KernelTime& time : context.profile(inputs)) seconds += time.seconds;
  }
  std::ranges::sort(runs);
  KernelSpeed speed{.seconds = runs[timed_runs / 2]};
  for (const KernelReport& kernel : module.report().kernels) {
    speed.bytes += kernel.bytes;
    speed.flops += kernel.flops;
  }
  return speed;
}

}  // namespace

BundleWriter::BundleWriter(fs::path folder) : folder_(std::move(folder)) {
  make_folder(folder_);
  std::error_code ignored;
  fs::remove(folder_ / list_file, ignored);  // An earlier list must not outlive the cases that it names.
}

void BundleWriter::add(const BundledCase& entry, const Module& module, const Arrays& inputs,
                       const Arrays& expected) {
  const fs::path folder = folder_of_case(folder_, cases_.size());
  make_folder(folder);
  module.save(folder / module_file, {.strip = true});
  save_arrays(folder, "input", module.inputs(), inputs);
  save_arrays(folder, "expected", module.outputs(), expected);
  cases_.push_back(entry);
}

void BundleWriter::finish() const {
  auto list = nlohmann::ordered_json::array();
  for (const BundledCase& entry : cases_)
    list.push_back({{"name", entry.name},
                    {"target", entry.target},
                    {"torch", entry.torch},
                    {"operands", entry.operands},
                    {"precision", entry.precision}});
  write_text(folder_ / "run.py", bundle_script);
  write_text(folder_ / list_file, list.dump(1) + '\n');
}

void require_same_outputs(const Arrays& actual, const Arrays& expected, std::string_view precision) {
  for (const auto& [name, array] : expected) {
    if (const auto difference = find_difference(actual.at(name), array, slack_for(array.dtype(), precision)))
      throw Error(fmt::format("output \"{}\": {}", name, *difference));
  }
}

void check_bundle(const fs::path& folder, const RunOptions& options, const std::string& junit_path) {
  const std::vector<std::string> names = read_case_names(folder);
  CheckLog log;
  // A driver tears down a card's context with its last user, and takes long to make another.
  std::optional<Context> previous;
  for (size_t number = 0; number < names.size(); ++number) {
    log.run(names[number], [&]() -> std::optional<KernelSpeed> {
      const fs::path files = folder_of_case(folder, number);
      const Module module = load(files / module_file);
      Context& context = *(previous = module.context(options));
      const Arrays inputs = load_arrays(files, "input", module.inputs());
      require_same_outputs(context.run(inputs), load_arrays(files, "expected", module.outputs()),
                           module.report().precision);
      const KernelSpeed speed = measure(module, context, inputs);
      return speed.seconds > 0 ? std::optional(speed) : std::nullopt;
    });
  }
  log.finish(junit_path);
}

}  // namespace heddle::tools
