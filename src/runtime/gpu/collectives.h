#pragma once

#include "runtime/gpu/driver.h"
#include "runtime/machine.h"

namespace heddle::runtime::gpu {

/// Exchanges between the GPUs of several ranks, on one stream.
class Collectives {
 public:
  Collectives(Driver& /*driver*/, Stream /*stream*/) {}

  void exchange(Machine& machine, Transport& transport, const Exchange& step, const void* from, void* to,
                int64_t count);

 private:
  std::vector<std::byte> operand_;
  std::vector<std::byte> result_;
  std::vector<std::byte> received_;
};

}  // namespace heddle::runtime::gpu
