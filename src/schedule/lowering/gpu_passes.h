#pragma once

#include "support/target.h"
#include "tir/rewrite.h"

/// The steps that `lower_for_gpu` adds. Each works on one launch, whose `thread_x` loops all have the
/// variable and extent of `thread`. Until the end, code outside those loops is run by every thread alike.
namespace heddle::schedule {

/// Turns each reduction over threads into shuffles, after which every thread of the group holds the result in
/// a buffer of its own; and each sum over blocks into atomic additions.
void lower_parallel_reductions(tir::Func& launch, const tir::Axis& thread, const Target& target);

/// Turns each tensorized loop into loads of fragments and the matrix instructions that take them.
void lower_matrix_instructions(tir::Func& launch, const Target& target);
/// Turns copies of fragments from flat shared buffers into matrix loads, where the target has those.
void lower_matrix_loads(tir::Func& launch, const Target& target);

/// Puts all that runs under digit loops inside `thread_x` loops, each as large as can run without a barrier.
/// Of the threads that repeat a statement, only one then writes to memory that others see.
void gather_digit_loops(tir::Func& launch, const tir::Axis& thread);
/// The variable of each digit loop, in terms of the thread's index.
tir::Substitution digit_values(const tir::Body& body, const tir::Expr& thread);

/// A shared buffer that a pipelined loop fills ahead. The loop has all the barriers that it needs for that.
struct Window {
  tir::Buffer buffer;
  tir::Var loop;
};

/// Gives the shared buffers that a staged loop fills from the inputs a part for each stage, and fills them
/// ahead.
std::vector<Window> pipeline_loops(tir::Func& launch, const tir::Axis& thread, const Target& target);

/// Gives shared buffers their offsets, reusing the space of those that are done with. Returns the bytes
/// needed.
int64_t plan_shared_memory(tir::Func& launch);
/// Leaves to one thread the stores that all would otherwise repeat, and adds a barrier wherever a thread may
/// touch what another has. A schedule writes each element of an output once; a procedure may `rewrite` it.
void synchronize_threads(tir::Func& launch, const tir::Axis& thread, bool rewrites,
                         const std::vector<Window>& windows);

/// Where an unrolled loop of vectors stores contiguously only across them, transposes them in registers
/// first.
void turn_patches(tir::Func& launch, const Target& target);
/// Unrolls vectorized loops, and moves their contiguous, aligned accesses as whole vectors.
void lower_vector_accesses(tir::Func& launch, const Target& target);

/// `unflatten_index` of a position inside `shape`, in a form whose bounds are tight enough for 32-bit math.
tir::Indices unflatten_within(const tir::Expr& position, const tir::Shape& shape);

/// The parameters and shared buffers: those that more than one thread can see.
std::vector<tir::Buffer> visible_buffers(const tir::Func& launch);

}  // namespace heddle::schedule
