#pragma once

#include "heddle/heddle.h"

namespace heddle::driver {

/// One module with a variant for each of `options.targets`.
Module compile_variants(const Graph& graph, const CompileOptions& options);

}  // namespace heddle::driver
