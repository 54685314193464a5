#pragma once

#include "support/target.h"
#include "tir/stmt.h"

/// The steps that `lower_for_gpu` adds. Each works on one launch, whose `thread_x` loops all have the
/// variable and extent of `thread`. Until the end, code outside those loops is run by every thread alike.
namespace heddle::schedule {

/// Turns each reduction over threads into shuffles, after which every thread of the group holds the result in
/// a buffer of its own; and each sum over blocks into atomic additions.
void lower_parallel_reductions(tir::Func& launch, const tir::Axis& thread, const Target& target);

/// Gives shared buffers their offsets, reusing the space of those that are done with. Returns the bytes
/// needed.
int64_t plan_shared_memory(tir::Func& launch);
/// Leaves to one thread the stores that all would otherwise repeat, and adds a barrier wherever a thread may
/// touch what another has. A schedule writes each element of an output once; a procedure may `rewrite` it.
void synchronize_threads(tir::Func& launch, const tir::Axis& thread, bool rewrites);

/// Unrolls vectorized loops, and moves their contiguous, aligned accesses as whole vectors.
void lower_vector_accesses(tir::Func& launch, const Target& target);

/// `unflatten_index` of a position inside `shape`, in a form whose bounds are tight enough for 32-bit math.
tir::Indices unflatten_within(const tir::Expr& position, const tir::Shape& shape);

/// The parameters and shared buffers: those that more than one thread can see.
std::vector<tir::Buffer> visible_buffers(const tir::Func& launch);

}  // namespace heddle::schedule
