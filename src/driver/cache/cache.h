#pragma once

#include "driver/pipeline.h"

namespace heddle::driver {

/// What `build_program` gives, from the compile cache if it has given that before.
runtime::Program find_or_build_program(relay::Graph graph, const CompileOptions& options);

}  // namespace heddle::driver
