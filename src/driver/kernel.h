#pragma once

#include "runtime/executor.h"
#include "support/target.h"
#include "tir/stmt.h"

namespace heddle::driver {

/// A program that runs one scheduled function or procedure. Its ports bear the names of the buffers.
runtime::Program program_for(const tir::Func& func, const Target& target);

/// One scheduled function compiled and ready to run on its own. The shapes of its inputs give its symbolic
/// extents.
class Kernel {
 public:
  Kernel(const tir::Func& scheduled, const Target& target);

  /// The executor's machine must suit the target.
  std::vector<Array> run(runtime::Executor& executor, const std::vector<Array>& inputs,
                         std::vector<KernelTime>* times = nullptr) const;

 private:
  runtime::Executable executable_;
};

}  // namespace heddle::driver
