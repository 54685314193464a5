#include "tune/gpu_estimate.h"

#include <algorithm>
#include <cmath>

namespace heddle::tuning {
namespace {

// One multiprocessor of a recent card, in round numbers.
constexpr double instructions_per_cycle = 4;
constexpr double cycles_per_matrix_instruction = 4;
constexpr double shared_bytes_per_cycle = 128;
constexpr double registers = 65536;
constexpr double resident_threads = 2048;
constexpr double resident_blocks = 32;
/// With this many warps to choose from, half the cycles are spent waiting.
constexpr double warps_to_hide_half = 3;
constexpr double cycles_per_launch = 1000;
/// The emulator runs code whose registers are not yet allocated, so it counts no spill.
constexpr double spilled_bytes_to_double = 128;

double cost_of_launch(double blocks, double threads, double shared_bytes, const codegen::Resources& resources,
                      const KernelCounters& counted, const Target& target) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double issuing = real(counted.instructions) / instructions_per_cycle;
  const double multiplying = real(counted.matrix_instructions) * cycles_per_matrix_instruction;
  const double sharing =
      real(counted.shared_bytes_read + counted.shared_bytes_written) / shared_bytes_per_cycle +
      real(counted.bank_conflicts);
  const double fetching = real(counted.sectors_read + counted.sectors_written);
  // The units work side by side, though never perfectly.
  const double work = 0.75 * std::max({issuing, multiplying, sharing, fetching}) +
                      0.25 * (issuing + multiplying + sharing + fetching);

  const double blocks_each = std::ceil(blocks / target.multiprocessors);
  const double room = std::min({registers / (threads * std::max(real(resources.registers), 1.0)),
                                real(target.shared_limit()) / (shared_bytes + 1), resident_threads / threads,
                                resident_blocks});
  const double warps = std::clamp(std::floor(room), 1.0, blocks_each) * std::ceil(threads / target.warp_size);
  return cycles_per_launch + work / blocks * blocks_each * (1 + warps_to_hide_half / warps) *
                                 (1 + real(resources.spilled_bytes) / spilled_bytes_to_double);
}

}  // namespace

GpuShape shape_of(const runtime::Program& program, const Target& target) {
  GpuShape shape{.resources = codegen::resources_of(program.sources.at("asm"), target)};
  for (const runtime::Step& step : program.steps) shape.launches.push_back(std::get<runtime::Launch>(step));
  return shape;
}

double estimate_cost(const GpuShape& shape, std::span<const int64_t> sizes,
                     std::span<const KernelCounters> counters, const Target& target) {
  double cost = 1;
  for (size_t i = 0; i < std::min(shape.launches.size(), counters.size()); ++i) {
    const runtime::Launch& launch = shape.launches[i];
    const int64_t blocks = launch.blocks(sizes);
    if (blocks <= 0) continue;
    cost += cost_of_launch(static_cast<double>(blocks), static_cast<double>(launch.threads),
                           static_cast<double>(launch.shared_bytes + shape.resources.shared_bytes),
                           shape.resources, counters[i], target);
  }
  return cost;
}

}  // namespace heddle::tuning
