#pragma once

#include <filesystem>
#include <map>

#include "tir/stmt.h"

/// Compute definitions as Halide pipelines. Halide brings an LLVM of its own, so this library must never
/// share a process with the rest of src/codegen.
///
/// Each function takes an unscheduled definition, as `tir::make_func` gives it, and throws an Error for a
/// procedure or for whatever else Halide cannot say.
namespace heddle::codegen::halide {

/// Axes from the outermost to the innermost, as in a transpose.
using AxisOrder = std::vector<int>;

struct Options {
  /// Uses Halide's own defaults for floats: it assumes that there is no NaN, and approximates functions.
  bool fast_math = false;
  /// How buffers are stored, by name. The entry with no name is for all others of its rank.
  std::map<std::string, AxisOrder> orders;
  /// "Adams2019", "Mullapudi2016" or "Li2018". With none, each stage is a plain loop nest.
  std::string autoscheduler;
  int threads = 1;  ///< How many the autoscheduler plans for.
};

/// Compiles and runs the pipeline, with the arguments and results of `tir::interpret`.
std::vector<Array> run(const tir::Func& func, const std::vector<Array>& inputs,
                       const std::vector<int64_t>& dims = {}, const Options& options = {});

/// Writes an object file for this machine, and a C header beside it. The function `name` takes the symbolic
/// extents, the inputs and the outputs. Returns the autoscheduler's schedule as C++, if there is one.
std::string compile(const tir::Func& func, const std::string& name, const std::filesystem::path& object,
                    const Options& options = {});

/// Halide's name for this machine.
std::string host_target();

}  // namespace heddle::codegen::halide
