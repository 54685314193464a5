#pragma once

#include <string>
#include <vector>

#include "tir/stmt.h"

namespace heddle::codegen {

/// The call as one `asm` statement, given the first element of each of its results and operands.
std::string write_warp_call(const tir::WarpCall& call, const std::vector<std::string>& results,
                            const std::vector<std::string>& operands);

}  // namespace heddle::codegen
