#pragma once

#include <functional>

#include "support/target.h"
#include "tir/analyzer.h"

/// Lowering for procedures: loops written by hand, which no schedule has vouched for. Their `parallel` and
/// `blocks` loops have independent iterations, and that is all that these passes rely on.
namespace heddle::schedule {

/// Whether the function has statements that only a procedure may have.
bool is_hand_written(const tir::Func& func);
/// Replaces blocks with stores. The outer spatial loops of a plain top-level nest become parallel.
void spell_out_blocks(tir::Func& func);
/// What all targets do first. Temporaries that carry data between nests stay in `temporaries`.
void prepare_procedure(tir::Func& func);
/// Gives each allocation the constant shape that holds it at its largest.
void fix_allocation_sizes(tir::Body& body, const tir::Analyzer& known);

/// Leaves only serial and parallel loops, with tasks that are worth a call each.
void map_to_cpu_threads(tir::Func& func);
/// Turns each top-level nest into one `blocks` loop around `thread_x` loops of one size. What fits neither in
/// a thread's own memory nor in shared memory joins `temporaries`.
void map_to_gpu_threads(tir::Func& func, const Target& target);

using LoopTest = std::function<bool(const tir::For&)>;
inline bool has_independent_iterations(const tir::For& loop) {
  return loop.kind == tir::LoopKind::parallel || loop.kind == tir::LoopKind::blocks;
}
inline bool is_thread_loop(const tir::For& loop) { return loop.kind > tir::LoopKind::blocks; }
inline bool is_concurrent(const tir::For& loop) {
  return has_independent_iterations(loop) || is_thread_loop(loop);
}
bool has_loop(const tir::Body& body, const LoopTest& test);
/// Takes from around `body` the directly nested loops that pass `test` and can be counted through as one.
std::vector<tir::Axis> peel_loops(tir::Body& body, const LoopTest& test);
/// Makes every parallel or bound loop serial.
void serialize_loops(tir::Body& body);

}  // namespace heddle::schedule
