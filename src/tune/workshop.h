#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/program.h"
#include "runtime/trials/messages.h"
#include "tune/gpu_estimate.h"
#include "tune/task.h"

namespace heddle::tuning {

/// Compiles one scheduled function into a program whose ports are its buffers. Any thread may call it.
using Compiler = std::function<runtime::Program(const tir::Func&)>;

/// A candidate as a worker takes it.
struct Built {
  runtime::trials::Entry entry;
  GpuShape gpu_shape;  ///< Only if it is to be estimated.
};

/// Turns schedules into module files in one folder.
class Workshop {
 public:
  Workshop(const Target& target, Compiler compile, std::filesystem::path folder, bool is_estimating);

  /// Builds them side by side. One that does not compile gives nothing.
  std::vector<std::optional<Built>> build(const Task& task, const std::vector<const Schedule*>& schedules);
  static bool is_own_file(const std::string& name);

 private:
  runtime::Program compile(tir::Func func) const;
  void save(runtime::Program program, const std::string& name) const;
  void save_packer(const tir::Func& packing, const std::string& name) const;

  const Target& target_;
  Compiler compile_;
  std::filesystem::path folder_;
  bool is_estimating_;
  size_t files_ = 0;
  std::map<std::string, std::string> packers_;  ///< Their files, by type and layout.
};

/// The sizes and values to run a kernel with. `cold_bytes` are all the weights that a run of its model reads.
runtime::trials::Workload workload_of(const Task& task, int64_t cold_bytes);

/// How much of its constants a launch reads: of an embedding table, only some rows.
int64_t weight_bytes_read(const Task& task);

}  // namespace heddle::tuning
