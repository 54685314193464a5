#pragma once

#include <span>
#include <vector>

#include "codegen/resources.h"
#include "heddle/report.h"
#include "runtime/program.h"

/// Ranking a GPU's kernels with no card at hand.
namespace heddle::tuning {

/// What the compiler and the assembler know of a kernel's launches.
struct GpuShape {
  std::vector<runtime::Launch> launches;
  codegen::Resources resources;
};

GpuShape shape_of(const runtime::Program& program, const Target& target);

/// A figure in proportion to the likely time, from what the emulator counted for each launch at those sizes.
/// It is for comparing schedules of one kernel, and is no measure of speed.
double estimate_cost(const GpuShape& shape, std::span<const int64_t> sizes,
                     std::span<const KernelCounters> counters, const Target& target);

}  // namespace heddle::tuning
