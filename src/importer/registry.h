#pragma once

#include <string>

#include "importer/operators.h"

/// Users' own operators. A model takes those that are registered when it is read, and keeps them.
namespace heddle::importer {

/// Replaces any earlier one. `op` is spelled as in `FileNode`.
void register_operator(const std::string& op, Convert convert);
void unregister_operator(const std::string& op);

/// Inlines the file's functions, other than those that a registered operator replaces, and gives each node
/// of such an operator its row.
FileGraph resolve_operators(File file);

}  // namespace heddle::importer
