#pragma once

#include "runtime/gpu/residence.h"
#include "runtime/machine.h"

namespace heddle::runtime::gpu {

/// A new stream on the residence's device.
std::unique_ptr<Machine> make_machine(std::shared_ptr<Residence> residence);

}  // namespace heddle::runtime::gpu
