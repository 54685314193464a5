#pragma once

#include "tir/stmt.h"

/// The steps of `lower`. Each keeps the meaning that the interpreter gives the function.
namespace heddle::schedule {

/// Replaces blocks with guarded stores, and gives each reduction loops that initialise it.
void remove_blocks(tir::Func& func);
/// A bad index is replaced with 0, but an empty axis has no element 0. There the check runs, and fails the
/// run, without the access.
void guard_empty_axes(tir::Func& func);
/// Moves a guard out of every loop that it does not depend on, so that empty tiles are skipped whole.
void hoist_guards(tir::Func& func);
/// Allocates each temporary in the innermost loop that holds all its uses, just large enough for one
/// iteration.
/// On a GPU it goes in shared memory only if threads exchange data through it.
void place_temporaries(tir::Func& func);
/// The same for a procedure, as far as no value can pass from one iteration to another. The rest stay.
void privatize_temporaries(tir::Func& func);
/// Branches on the guards inside each partitioned loop, so that simplification can drop them from most
/// iterations.
void partition_loops(tir::Func& func);
void flatten_buffers(tir::Func& func);
void unroll_loops(tir::Func& func);
/// Simplifies every expression with what its loops and branches establish, and drops code that cannot run.
void simplify_statements(tir::Func& func);
void vectorize_loops(tir::Func& func);
/// Branches around the loops of a sum whose terms are all zero unless one condition on the data holds.
void skip_idle_sums(tir::Func& func);

}  // namespace heddle::schedule
