#pragma once

#include <string>

#include "support/target.h"

namespace heddle::codegen {

/// What a GPU's assembler gave the greediest kernel of a library.
struct Resources {
  int64_t registers = 0;      ///< Of each thread.
  int64_t spilled_bytes = 0;  ///< Likewise: what it keeps on its stack.
  int64_t shared_bytes = 0;   ///< Of each block, apart from what a launch asks for.
};

/// From PTX or GCN assembly. For PTX they are all 0 if ptxas is not installed.
Resources resources_of(const std::string& assembly, const Target& target);

}  // namespace heddle::codegen
