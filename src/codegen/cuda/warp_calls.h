#pragma once

#include <string>
#include <vector>

#include "tir/stmt.h"

/// A warp's call as one `asm` statement, given the first element of each of its results and operands.
namespace heddle::codegen {

struct SharedAddress {
  std::string base;
  int64_t offset = 0;  ///< In bytes.
};

std::string write_matrix_product(const tir::WarpCall& call, const std::vector<std::string>& results,
                                 const std::vector<std::string>& operands);
std::string write_matrix_load(const tir::WarpCall& call, const std::vector<std::string>& results,
                              const SharedAddress& row);

}  // namespace heddle::codegen
