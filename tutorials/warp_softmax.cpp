// Tutorial 2: softmax(x) + 1 as one GPU kernel, with a warp for each row.
//
//   build/bin/tutorial-warp-softmax [target] [--source]
//
// Each lesson is compiled for the target (cuda:sm_90 by default), run in the emulator and checked against
// float64. The emulator gives no timings, but it counts what makes a memory-bound kernel slow. --source
// prints the last kernel.

#include <fmt/core.h>

#include <cmath>
#include <random>

#include "driver/kernel.h"
#include "driver/machine_code.h"
#include "emulator/driver.h"
#include "runtime/gpu/machine.h"
#include "schedule/schedule.h"
#include "support/error.h"
#include "tir/compute.h"

namespace {

using namespace heddle;
using namespace heddle::tir;
using schedule::Loop;
using schedule::Schedule;

constexpr int64_t rows = 64;
constexpr int64_t columns = 256;

Func define_softmax_plus_one() {
  const Tensor x("x", DType::f32, {rows, columns});
  const Axis k = make_axis("k", columns);
  const Tensor peak =
      reduce("peak", {rows}, {k}, max_of(DType::f32), [&](const Indices& i) { return x(i[0], k.var); });
  const Tensor exps =
      compute("exps", x.shape(), [&](const Indices& i) { return apply(Op::exp, {x(i) - peak(i[0])}); });
  const Tensor total =
      reduce("total", {rows}, {k}, sum_of(DType::f32), [&](const Indices& i) { return exps(i[0], k.var); });
  return make_func("softmax", {x},
                   {compute("y", x.shape(), [&](const Indices& i) { return exps(i) / total(i[0]) + 1; })});
}

/// Each top-level nest is a launch, and whatever passes between launches goes through global memory.
Schedule a_launch_for_each_stage(const Func& softmax) {
  Schedule s(softmax);
  for (const char* stage : {"peak", "exps", "total", "y"}) {
    const auto [blocks, thread] = s.split(s.loops(stage)[0], 32);
    s.bind(blocks, LoopKind::blocks);
    s.bind(thread, LoopKind::thread_x);
  }
  return s;
}

/// Moving the reductions into the row loop of y leaves one launch. Each row gets a group of threads, so far
/// of one. Neighbouring threads are a whole row apart, so each fetches a sector of 32 bytes to use 4 of them.
Schedule a_thread_for_each_row(const Func& softmax) {
  Schedule s(softmax);
  s.compute_inline("exps");
  const auto [blocks, row] = s.split(s.loops("y")[0], 4);
  s.compute_at("total", row);
  s.compute_at("peak", row);
  s.bind(blocks, LoopKind::blocks);
  s.bind(row, LoopKind::thread_y);
  return s;
}

/// Now a warp shares the row, and neighbouring threads read neighbouring elements. Binding a reduction loop
/// to threads makes them merge their results by shuffles, after which every one of them holds the answer.
Schedule a_warp_for_each_row(const Func& softmax, const Target& target) {
  Schedule s = a_thread_for_each_row(softmax);
  for (const char* stage : {"peak", "total", "y"}) {
    const auto [steps, thread] = s.split(s.loops(stage).back(), target.warp_size);
    s.reorder({thread, steps});
    s.bind(thread, LoopKind::thread_x);
    // Unrolled, the three stages plainly load the same elements, so those are loaded once and kept in
    // registers.
    s.unroll(steps);
  }
  return s;
}

/// Lanes of a vector must be independent, so rfactor first gives each its own partial result. Indexing those
/// by thread shows that no other thread reads them, which keeps them in registers rather than in shared
/// memory.
Schedule four_elements_at_a_time(const Func& softmax, const Target& target) {
  Schedule s = a_thread_for_each_row(softmax);
  for (const std::string stage : {"peak", "total", "y"}) {
    const auto [steps, place] = s.split(s.loops(stage).back(), int64_t{4} * target.warp_size);
    if (stage != "y") {
      s.transform_layout(s.rfactor(place), make_index_map(2, [](const Indices& i) {
                           return Indices{i[0], floor_div(i[1], 4), floor_mod(i[1], 4)};
                         }));
      const auto [thread, lane] = s.split(s.loops(stage).back(), 4);
      s.bind(thread, LoopKind::thread_x);
      s.unroll(lane);
    }
    const auto [thread, lane] = s.split(place, 4);
    s.reorder({thread, steps, lane});
    s.bind(thread, LoopKind::thread_x);
    s.unroll(steps);
    s.vectorize(lane);
  }
  return s;
}

void check(const Array& x, const Array& y) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto in = x.elements<float>().subspan(row * columns, columns);
    double total = 0;
    for (const double element : in) total += std::exp(element);
    for (int64_t j = 0; j < columns; ++j) {
      const double error = y.elements<float>()[row * columns + j] - (std::exp(double{in[j]}) / total + 1);
      if (!(std::abs(error) < 1e-6)) fail("y[{}, {}] is off by {}", row, j, error);
    }
  }
}

void report(const std::string& lesson, const Schedule& s, const Target& target) {
  const Array x(DType::f32, {rows, columns});
  std::mt19937 random(lesson.size());
  for (float& element : x.elements<float>()) element = std::normal_distribution<float>(0, 3)(random);
  runtime::Executor executor(
      runtime::gpu::make_machine(std::make_shared<runtime::gpu::Residence>(emulator::open_driver())));
  std::vector<KernelTime> launches;
  check(x, driver::Kernel(s.func(), target).run(executor, {x}, &launches)[0]);

  int64_t sectors = 0;
  int64_t instructions = 0;
  for (const KernelTime& launch : launches) {
    sectors += launch.counters->sectors_read + launch.counters->sectors_written;
    instructions += launch.counters->instructions;
  }
  const double traffic = 32.0 * static_cast<double>(sectors) / (2.0 * static_cast<double>(x.bytes()));
  fmt::print("{:<28}{} launch(es){:7.2f}x the least traffic{:8} instructions\n", lesson, launches.size(),
             traffic, instructions);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string target_name = "cuda:sm_90";
  bool prints_source = false;
  for (const std::string arg : std::span(argv, argc).subspan(1)) {
    prints_source |= arg == "--source";
    if (arg != "--source") target_name = arg;
  }
  const Target target = driver::resolve_target(target_name);
  if (!target.is_gpu()) fail("{} is not a GPU target", target_name);

  const Func softmax = define_softmax_plus_one();
  report("a launch for each stage", a_launch_for_each_stage(softmax), target);
  report("a thread for each row", a_thread_for_each_row(softmax), target);
  report("a warp for each row", a_warp_for_each_row(softmax, target), target);
  const Schedule last = four_elements_at_a_time(softmax, target);
  report("four elements at a time", last, target);
  driver::Dumper nowhere({});
  if (prints_source) fmt::print("\n{}", driver::generate_code({last.func()}, target, nowhere).source);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
