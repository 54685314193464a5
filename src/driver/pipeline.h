#pragma once

#include "heddle/heddle.h"
#include "runtime/program.h"
#include "tune/records.h"

namespace heddle::relay {
class Graph;
}

namespace heddle::driver {

/// Compiles a graph whose extents are all constant or bounded. Weights that only `graph` holds are freed as
/// they are packed.
runtime::Program build_program(relay::Graph graph, const CompileOptions& options,
                               const tuning::Scheduler& scheduler);
/// The same, with the choices that the options' tuning database has, and the defaults for the rest.
runtime::Program build_program(relay::Graph graph, const CompileOptions& options);

/// For a module that compiles later: refuses a bad database now, and makes its path absolute.
void settle_tuning_db(CompileOptions& options);

void warn(const CompileOptions& options, const std::string& warning);

}  // namespace heddle::driver
