#pragma once

#include "memory/offsets.h"

namespace heddle::memory {

/// The same buffers on the coarsest clock that keeps which of them are live together. Its steps, the
/// sections, count from 0 and are no more than the buffers. Every buffer must need space.
std::vector<Lifetime> in_sections(std::span<const Lifetime> buffers);

}  // namespace heddle::memory
