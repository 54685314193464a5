#pragma once

#include <span>
#include <vector>

#include "schedule/nest.h"
#include "tir/matrix_instructions.h"

/// The checks on digit loops and tensorized nests that the steps make, and that lowering makes again.
namespace heddle::schedule {

inline bool is_digit_loop(const tir::For& loop) { return loop.kind == tir::LoopKind::thread_digit; }
/// The threads after which a digit comes round again.
inline int64_t digit_period(const tir::For& loop) { return loop.digit_stride * loop.extent.int_value(); }

/// Requires that the loops around the block at `site` give each of its iterations a thread.
void require_distinct_digits(const Site& site, const Refusal& refuse);

/// The operands of the block at `site`, in terms of its loops, of which `rows`, `columns` and `depth` are to
/// run as the instruction.
tir::MatrixOperands match_product(const Site& site, const tir::MatrixInstruction& instruction,
                                  const std::vector<tir::Var>& rows, const std::vector<tir::Var>& columns,
                                  const tir::Var& depth, const Refusal& refuse);

}  // namespace heddle::schedule
