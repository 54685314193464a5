#pragma once

#include "schedule/schedule.h"
#include "support/target.h"
#include "tune/database.h"

namespace heddle::tuning {

/// What the loops of a scheduled function ask of a machine, found without lowering them.
struct Demands {
  double cycles = 0;  ///< The estimate of its time, to which the rest contribute.
  double issue_cycles = 0;
  double l1_traffic = 0;  ///< Bytes that miss the first level of cache, or a GPU's shared memory.
  double l2_traffic = 0;
  double points = 0;     ///< Iterations, with those that a guard turns away.
  double code_size = 0;  ///< Statements, once loops are unrolled.
  double prefetches = 0;

  // Of the block that takes longest.
  double tasks = 0;    ///< Parallel iterations, or a GPU's blocks.
  double threads = 0;  ///< In a GPU's block.
  double accumulators = 0;
  double loads_per_operation = 0;
  double inner_trips = 0;  ///< Of the innermost loop that stays a loop.
};

/// `workers` are CPU threads or a GPU's multiprocessors.
Demands demands_of(const tir::Func& scheduled, const Target& target, int workers);

/// Describes a candidate to the learned model: its demands and parameters, mostly relative to the default's.
Features features_of(const schedule::Schedule& candidate, const Demands& demands, const Demands& of_default);

/// The logarithm of the candidate's time over the default's, as the analytic model alone would have it.
double analytic_log_ratio(const Features& features);

}  // namespace heddle::tuning
