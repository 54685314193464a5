#pragma once

#include <unordered_set>

#include "importer/file.h"

namespace heddle::importer {

/// The values of a sorted graph that are sequences or may be empty optionals, and so cannot be outputs.
std::unordered_set<std::string> find_non_tensors(const FileGraph& graph);

}  // namespace heddle::importer
