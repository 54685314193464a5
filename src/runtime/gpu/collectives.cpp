#include "runtime/gpu/collectives.h"

#include "runtime/ranks/collectives.h"

namespace heddle::runtime::gpu {

void Collectives::exchange(Machine& machine, Transport& transport, const Exchange& step, const void* from,
                           void* to, int64_t count) {
  machine.wait();  // For the last exchange's upload.
  operand_.resize(count * size_of(step.dtype));
  result_.resize(result_count(step.collective, count) * size_of(step.dtype));
  machine.download(operand_.data(), from, operand_.size());
  machine.wait();
  exchange_on_host(transport, step, operand_.data(), result_.data(), count, received_);
  machine.upload(to, result_.data(), result_.size());
}

}  // namespace heddle::runtime::gpu
