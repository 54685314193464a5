#pragma once

#include "heddle/heddle.h"
#include "runtime/program.h"

namespace heddle::relay {
class Graph;
}

namespace heddle::driver {

/// Compiles a graph whose extents are all constant or bounded. Weights that only `graph` holds are freed as
/// they are packed.
runtime::Program build_program(relay::Graph graph, const CompileOptions& options);

}  // namespace heddle::driver
