#pragma once

#include <filesystem>
#include <string>

#include "heddle/heddle.h"

/// `heddle check`. Each check prints what it finds, and throws if anything differs.
namespace heddle::tools {

struct CheckOptions {
  std::string pattern = "*";
  std::string junit_path;
  std::string bundle_dir;
  std::string against;  ///< "onnxruntime", or empty for the reference.
};

/// The same model on this CPU, with each node as its own plain loops.
Module compile_reference(Graph graph, const CompileOptions& options = {});

void check_operators(const CompileOptions& compile_options, const RunOptions& run_options,
                     const CheckOptions& options);

/// Needs no device.
void write_bundle(const CompileOptions& compile_options, const CheckOptions& options);

/// Inputs that are not given are random.
void check_model(const Graph& graph, const std::filesystem::path& path, const Arrays& given,
                 CompileOptions compile_options, const RunOptions& run_options, const CheckOptions& options);

}  // namespace heddle::tools
