#pragma once

#include <map>

#include "driver/kernel.h"
#include "support/cpu_count.h"

namespace heddle::driver {

/// Runs functions on this machine while a model compiles, to fold constants and pack weights. Small ones are
/// interpreted. Large ones are compiled, once each.
class Evaluator {
 public:
  std::vector<Array> operator()(const tir::Func& func, const std::vector<Array>& inputs);

 private:
  std::map<std::string, Kernel> kernels_;
  runtime::Executor executor_{available_cpus()};
};

}  // namespace heddle::driver
