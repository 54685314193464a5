#pragma once

#include "runtime/program.h"

namespace heddle::driver {

/// Gives the buffers of the arena their offsets. Until then, a position in the arena is an index into
/// `buffer_bytes`.
void place_in_arena(runtime::Program& program, std::span<const int64_t> buffer_bytes);

}  // namespace heddle::driver
