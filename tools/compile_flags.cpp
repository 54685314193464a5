#include "compile_flags.h"

#include <fmt/core.h>

#include <charconv>
#include <sstream>

#include "command_line.h"
#include "heddle/autodiff.h"

namespace heddle::tools {
namespace {

std::optional<int64_t> parse_size(const std::string& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size < 0) return std::nullopt;
  return size;
}

/// "1x3x224x224". A name may hold an x, so commas do as well: "batch,max_length".
std::vector<Dim> parse_shape(const std::string& text) {
  const auto malformed = [&] {
    return UsageError(
        fmt::format("--shape takes a shape such as 1x3x224x224 or batch,128, not \"{}\"", text));
  };
  if (text.ends_with('x') && text.find(',') == std::string::npos) throw malformed();
  const char separator = text.find(',') != std::string::npos ? ',' : 'x';
  std::vector<Dim> shape;
  std::istringstream parts(text);
  for (std::string part; getline(parts, part, separator);) {
    if (const auto size = parse_size(part)) {
      shape.emplace_back(*size);
    } else if (std::isalpha(static_cast<unsigned char>(part[0])) != 0 || part.starts_with('_')) {
      shape.emplace_back(part);
    } else {
      throw malformed();
    }
  }
  return shape;
}

/// "128", "1..512", or with the typical size, "1..512:128".
DimRange parse_dim(const std::string& name, const std::string& text) {
  if (const auto size = parse_size(text)) return *size;
  const size_t dots = text.find("..");
  const size_t colon = text.find(':');
  if (dots != std::string::npos && colon > dots) {
    // A number that is computed from data may be negative.
    const size_t sign = text.starts_with('-') ? 1 : 0;
    const auto min = parse_size(text.substr(sign, dots - sign));
    const auto max = parse_size(text.substr(dots + 2, colon - dots - 2));
    const auto typical = colon == std::string::npos ? 0 : parse_size(text.substr(colon + 1));
    if (min && max && typical) return {sign == 1 ? -*min : *min, *max, *typical};
  }
  throw UsageError(
      fmt::format(R"(--dim takes a size or a range such as 1..512, not "{}" for "{}")", text, name));
}

}  // namespace

CompileOptions to_options(const CompileFlags& flags) {
  CompileOptions options{.outputs = flags.outputs,
                         .optimize = !flags.no_optimize,
                         .dump_dir = flags.dump_dir,
                         .prefetch = !flags.no_prefetch,
                         .cache = !flags.no_cache};
  if (flags.targets.size() > 1) options.targets = flags.targets;
  if (!flags.targets.empty()) options.target = flags.targets.front();
  for (const auto& [name, text] : parse_assignments("--shape", flags.shapes))
    options.shapes[name] = parse_shape(text);
  for (const auto& [name, text] : parse_assignments("--dim", flags.dims))
    options.dims[name] = parse_dim(name, text);
  for (const auto& [output, input] : parse_assignments("--state", flags.state)) options.state[output] = input;
  options.precision = parse_precision(flags.precision);
  options.winograd = !flags.no_winograd;
  options.tuning_db = flags.tuning_db;
  options.require_tuned = flags.require_tuned;
  options.sharding = to_options(flags.sharding);
  try {
    if (flags.memory_limit) options.memory_limit = parse_bytes(*flags.memory_limit);
  } catch (const Error& error) {
    throw UsageError(fmt::format("--memory-limit: {}", error.what()));
  }
  return options;
}

Graph read_graph(const std::filesystem::path& path, const CompileFlags& flags) {
  return flags.gradients.empty() ? from_onnx(path) : vjp(from_onnx(path), flags.gradients);
}

Module open_model(const std::filesystem::path& path, const CompileFlags& flags) {
  // The name counts too, so that a module with a damaged start is not blamed for being bad ONNX.
  if (path.extension() != ".heddle" && !is_module_file(path)) {
    const CompileOptions options = to_options(flags);  // First, so that a mistyped option costs no reading.
    return compile(read_graph(path, flags), options);
  }
  if (flags != CompileFlags()) {
    throw UsageError(
        fmt::format("\"{}\" is already compiled, so it takes no options for compiling", path.string()));
  }
  return load(path);
}

}  // namespace heddle::tools
