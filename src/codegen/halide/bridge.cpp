#include "codegen/halide/bridge.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "codegen/halide/operations.h"
#include "codegen/halide/pipeline.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/extents.h"
#include "tir/interpreter.h"

namespace heddle::codegen::halide {
namespace {

Halide::Target target_for(const Options& options) {
  // Halide 14 takes any CPU with AVX-512 and bfloat16 for one that has Intel's float16 instructions too.
  const Halide::Target host =
      Halide::get_host_target().without_feature(Halide::Target::AVX512_SapphireRapids);
  return options.fast_math ? host : host.with_feature(Halide::Target::StrictFloat);
}

void load_autoscheduler(const std::string& name) {
  constexpr std::array known{"Adams2019", "Li2018", "Mullapudi2016"};
  if (!contains(known, name)) fail("there is no autoscheduler \"{}\"; there are {}", name, join(known));
  const auto initial = static_cast<char>(name[0] - 'A' + 'a');
  Halide::load_plugin(
      fmt::format("{}/libautoschedule_{}{}.so", HEDDLE_HALIDE_PLUGINS, initial, name.substr(1)));
}

/// Returns the schedule's source, if an autoscheduler made it.
std::string schedule(const tir::Func& func, Pipeline& pipeline, const Options& options) {
  if (options.autoscheduler.empty()) {
    for (Halide::Func stage : pipeline.stages) stage.compute_root();
    return "";
  }
  for (const tir::Var& dim : func.dims) {
    if (typical_value(dim) >= INT32_MAX)
      fail("an autoscheduler needs a typical size for {}, or a range that ends", dim->name);
  }
  load_autoscheduler(options.autoscheduler);
  const Halide::MachineParams generic = Halide::MachineParams::generic();
  const Halide::MachineParams machine(options.threads, generic.last_level_cache_size, generic.balance);
  return pipeline.whole.auto_schedule(options.autoscheduler, target_for(options), machine).schedule_source;
}

/// Calls `work`, and gives Halide's exceptions as an Error.
template <class Work>
auto with_errors(const tir::Func& func, Work work) {
  try {
    return work();
  } catch (const Halide::Error& error) {
    const std::string_view message = error.what();
    fail("Halide, on {}: {}", func.name, message.substr(0, message.find_last_not_of(" \n") + 1));
  }
}

/// The shape of the array that holds a buffer in its order, for those values of the symbolic extents.
std::vector<int64_t> stored_shape(const tir::Func& func, const tir::Buffer& buffer,
                                  const std::vector<int64_t>& dims, const Options& options) {
  const auto values = map_to_vector(dims, [](int64_t size) { return tir::Scalar{.integer = size}; });
  std::vector<int64_t> shape = map_to_vector(innermost_first(buffer, options), [&](int axis) {
    return interpret(buffer.shape()[axis], func.dims, values).integer;
  });
  std::ranges::reverse(shape);
  return shape;
}

Halide::Buffer<> view_of(const Array& array) {
  static std::byte nothing{};  // Halide refuses a null pointer.
  return Halide::Buffer<>(type_of(array.dtype()), array.size() == 0 ? &nothing : array.data(),
                          std::vector<int>(array.shape().rbegin(), array.shape().rend()));
}

}  // namespace

std::vector<Array> run(const tir::Func& func, const std::vector<Array>& inputs,
                       const std::vector<int64_t>& dims, const Options& options) {
  if (inputs.size() != func.inputs.size() || dims.size() != func.dims.size()) {
    fail("{} takes {} inputs and {} extents, not {} and {}", func.name, func.inputs.size(), func.dims.size(),
         inputs.size(), dims.size());
  }
  return with_errors(func, [&] {
    Pipeline pipeline = export_pipeline(func, options);
    schedule(func, pipeline, options);
    for (size_t i = 0; i < dims.size(); ++i) {
      if (!std::in_range<int32_t>(dims[i])) fail("Halide's extents have 32 bits, and {} needs more", dims[i]);
      pipeline.dims[i].set(static_cast<int32_t>(dims[i]));
    }
    for (size_t i = 0; i < inputs.size(); ++i) pipeline.inputs[i].set(view_of(inputs[i]));
    std::vector<Array> outputs = map_to_vector(func.outputs, [&](const tir::Buffer& output) {
      return Array(output.dtype(), stored_shape(func, output, dims, options));
    });
    std::vector<Halide::Buffer<>> views = map_to_vector(outputs, view_of);
    Halide::Target target = target_for(options);
    target.set_features(
        {Halide::Target::NoBoundsQuery, Halide::Target::DisableLLVMLoopOpt});  // Quicker to compile.
    pipeline.whole.realize(Halide::Realization(views), target);
    return outputs;
  });
}

std::string compile(const tir::Func& func, const std::string& name, const std::filesystem::path& object,
                    const Options& options) {
  const auto header = std::filesystem::path(object).replace_extension(".h");
  if (header == object) fail("{} would be both the object file and the header", object.string());
  return with_errors(func, [&] {
    Pipeline pipeline = export_pipeline(func, options);
    std::string source = schedule(func, pipeline, options);
    std::vector<Halide::Argument> arguments(pipeline.dims.begin(), pipeline.dims.end());
    arguments.insert(arguments.end(), pipeline.inputs.begin(), pipeline.inputs.end());
    const Halide::Module module = pipeline.whole.compile_to_module(arguments, name, target_for(options));
    // Halide aborts if it cannot open a file.
    if (!std::ofstream(object) || !std::ofstream(header)) fail("cannot write {}", object.string());
    module.compile({{Halide::OutputFileType::object, object}, {Halide::OutputFileType::c_header, header}});
    return source;
  });
}

std::string host_target() { return target_for({.fast_math = true}).to_string(); }

}  // namespace heddle::codegen::halide
