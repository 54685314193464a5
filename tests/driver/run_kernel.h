#pragma once

#include "driver/kernel.h"
#include "driver/machine_code.h"
#include "emulator/driver.h"
#include "runtime/gpu/machine.h"

namespace heddle::driver {

/// On two threads, or in the emulator.
inline std::vector<Array> run_kernel(const Kernel& kernel, const Target& target,
                                     const std::vector<Array>& inputs) {
  runtime::Executor executor(
      target.is_gpu()
          ? runtime::gpu::make_machine(std::make_shared<runtime::gpu::Residence>(emulator::open_driver()))
          : runtime::make_cpu_machine(2));
  return kernel.run(executor, inputs);
}

}  // namespace heddle::driver
