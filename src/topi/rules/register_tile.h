#pragma once

#include "topi/rules/stages.h"

namespace heddle::topi {

/// The sums of a matrix product that a CPU keeps in registers.
struct RegisterTile {
  int64_t rows = 1;
  int64_t vectors = 1;
};

/// By default, the tile that covers a result of `rows` by `vectors` most cheaply.
RegisterTile choose_register_tile(const RuleContext& context, int64_t rows, int64_t vectors,
                                  int64_t most_rows);
/// How many steps of the sum to unroll. By default just enough to hide the loop: more would only take longer
/// to compile, and tempt the compiler to spill.
int64_t choose_sum_unrolling(Schedule& s, RegisterTile tile);

}  // namespace heddle::topi
