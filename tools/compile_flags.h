#pragma once

#include <string>
#include <vector>

#include "heddle/heddle.h"
#include "sharding_flags.h"

namespace heddle::tools {

/// The options of every command that takes an ONNX file, as they were typed.
struct CompileFlags {
  std::vector<std::string> targets;
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  std::vector<std::string> outputs;
  std::vector<std::string> state;
  std::vector<std::string> gradients;
  std::optional<std::string> memory_limit;
  std::string precision = "f32";
  ShardingFlags sharding;
  std::string dump_dir;
  std::string tuning_db;
  bool require_tuned = false;
  bool no_optimize = false;
  bool no_prefetch = false;
  bool no_winograd = false;
  bool no_cache = false;

  bool operator==(const CompileFlags&) const = default;
};

CompileOptions to_options(const CompileFlags& flags);

/// Reads an ONNX file, and differentiates it if the flags say so.
Graph read_graph(const std::filesystem::path& path, const CompileFlags& flags);

/// Loads a module file, or compiles an ONNX file.
Module open_model(const std::filesystem::path& path, const CompileFlags& flags);

}  // namespace heddle::tools
