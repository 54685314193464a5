// Tutorial: a matmul of 16-bit floats, from plain threads to tensor cores.
//
//   build/bin/tutorial-tensor-cores [target] [--source]
//
// Each lesson is compiled for the target (cuda:sm_80 by default; rocm:gfx942 uses MFMA), run in the emulator
// and checked against float64. The emulator gives no timings, but it counts what each step saves. --source
// prints the last lesson's loops and code.

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "driver/kernel.h"
#include "driver/machine_code.h"
#include "emulator/driver.h"
#include "runtime/gpu/machine.h"
#include "schedule/schedule.h"
#include "support/error.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/scalar.h"

namespace {

using namespace heddle;
using namespace heddle::tir;
using schedule::Loop;
using schedule::Schedule;

constexpr int64_t size = 128;
constexpr int64_t tile = 64;
constexpr int64_t step_depth = 32;

/// `y = relu(a @ b^T)`. The sums are float32, which is also what the instructions keep.
Func define_matmul() {
  const Tensor a("a", DType::f16, {size, size});
  const Tensor b("b", DType::f16, {size, size});
  const Axis k = make_axis("k", size);
  const Tensor sums = reduce("sums", {size, size}, {k}, sum_of(DType::f32), [&](const Indices& i) {
    return cast(DType::f32, a(i[0], k.var)) * cast(DType::f32, b(i[1], k.var));
  });
  return make_func("matmul", {a, b},
                   {compute("y", sums.shape(), [&](const Indices& i) { return max(sums(i), 0); })});
}

/// Every thread reads a whole row of each operand from global memory.
Schedule a_thread_for_each_sum(const Func& matmul) {
  Schedule s(matmul);
  const std::vector<Loop> loops = s.loops("y");
  s.compute_at("sums", loops[1]);
  s.bind(loops[0], LoopKind::blocks);
  s.bind(loops[1], LoopKind::thread_x);
  return s;
}

/// The loops of a block's tile, which four warps share as two by two. It takes the sum a step at a time.
struct Tile {
  Loop block;
  Loop step;
  Loop rows;  ///< From here on, of one warp.
  Loop columns;
  Loop depth;
};

/// A loop that is bound to a digit of the thread's index runs iteration `thread // stride % extent`. With a
/// stride of a warp or more, that tells warps apart.
Tile tile_among_warps(Schedule& s, const Target& target) {
  const std::vector<Loop> loops = s.loops("sums");
  const auto [row_tiles, column_tiles, tile_rows, tile_columns] = s.tile(loops[0], loops[1], tile, tile);
  const auto [warp_row, warp_column, rows, columns] = s.tile(tile_rows, tile_columns, tile / 2, tile / 2);
  const auto [step, depth] = s.split(loops[2], step_depth);
  s.reorder({step, warp_row, warp_column, rows, columns, depth});
  s.bind(row_tiles, LoopKind::blocks);
  s.bind(column_tiles, LoopKind::blocks);
  s.bind_digit(warp_row, int64_t{2} * target.warp_size);
  s.bind_digit(warp_column, target.warp_size);
  return {column_tiles, step, rows, columns, depth};
}

/// The follower takes over the loops of the sums, so each thread finishes its own, straight from its
/// registers. The threads copy each step's operands together, 16 bytes at a time; as they read each other's,
/// the copies end up in shared memory, with barriers around them.
void place_neighbours(Schedule& s, const Tile& loops, const Target& target) {
  s.reverse_compute_at("y", loops.block);
  for (const char* operand : {"a", "b"}) {
    const std::string copy = s.cache_read("sums", operand);
    s.compute_at(copy, loops.step);
    const std::vector<Loop> own = s.loops(copy);
    const auto [vectors, lane] = s.split(own.back(), target.vector_lanes(DType::f16));
    const auto [turns, thread] =
        s.split(s.fuse({own[own.size() - 2], vectors}), int64_t{4} * target.warp_size);
    s.reorder({thread, turns});
    s.bind(thread, LoopKind::thread_x);
    s.unroll(turns);
    s.vectorize(lane);
  }
}

/// Smaller strides deal a warp's rows and columns out among its lanes. Each lane keeps a patch of sums, and
/// uses every element that it reads several times.
Schedule tiles_in_registers(const Func& matmul, const Target& target) {
  Schedule s(matmul);
  const Tile loops = tile_among_warps(s, target);
  s.reorder({loops.depth, loops.rows, loops.columns});
  s.distribute(loops.rows, {.run = 1, .lanes = target.warp_size / 4, .stride = 4});
  s.distribute(loops.columns, {.run = 2, .lanes = 4, .stride = 1});
  place_neighbours(s, loops, target);
  return s;
}

/// `tensorize` checks that the three loops mean what the instruction means, and distributes them as it
/// requires. One instruction now does thousands of multiplications, and its operands arrive in whole
/// fragments.
Schedule tensor_cores(const Func& matmul, const Target& target) {
  Schedule s(matmul);
  const Tile loops = tile_among_warps(s, target);
  s.tensorize(loops.rows, target.matrix_instructions[0]);
  place_neighbours(s, loops, target);
  return s;
}

/// A fragment is the same few bytes of many rows, and every second row starts in the same bank. A swizzle
/// permutes those chunks, differently in each row.
Schedule swizzled(const Func& matmul, const Target& target) {
  Schedule s = tensor_cores(matmul, target);
  const Distribution& along_row = find_matrix_instruction(target.matrix_instructions[0])->left.columns;
  for (const char* window : {"a_cache", "b_cache"})
    s.transform_layout(window, swizzle_map(2, step_depth, DType::f16, 2 * along_row.neighbours()));
  return s;
}

/// So far the matrix unit waits while the copies run. With several windows, the next steps' operands are on
/// their way meanwhile. No counter shows that, but the emulator checks that each copy is awaited before it is
/// read.
Schedule pipelined(const Func& matmul, const Target& target) {
  Schedule s = swizzled(matmul, target);
  s.pipeline(s.loops("sums")[2], 3);
  return s;
}

void check(const Array& a, const Array& b, const Array& y) {
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < size; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < size; ++k)
        sum += read_scalar(a, i * size + k).real * read_scalar(b, j * size + k).real;
      const double error = y.elements<float>()[i * size + j] - std::max(sum, 0.0);
      if (!(std::abs(error) < 1e-4)) fail("y[{}, {}] is off by {}", i, j, error);
    }
  }
}

void report(const std::string& lesson, const Schedule& s, const Target& target) {
  const std::vector<Array> inputs{Array(DType::f16, {size, size}), Array(DType::f16, {size, size})};
  std::mt19937 random(lesson.size());
  for (const Array& input : inputs) {
    for (int64_t i = 0; i < input.size(); ++i)
      write_scalar(input, i, {.real = std::normal_distribution()(random)});
  }
  runtime::Executor executor(
      runtime::gpu::make_machine(std::make_shared<runtime::gpu::Residence>(emulator::open_driver())));
  std::vector<KernelTime> launches;
  check(inputs[0], inputs[1], driver::Kernel(s.func(), target).run(executor, inputs, &launches)[0]);
  const KernelCounters& counted = *launches[0].counters;
  fmt::print("{:<24}{:>14}{:>14}{:>14}{:>16}\n", lesson, counted.instructions, counted.matrix_instructions,
             counted.global_bytes_read, counted.bank_conflicts);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string target_name = "cuda:sm_80";
  bool prints_source = false;
  for (const std::string arg : std::span(argv, argc).subspan(1)) {
    prints_source |= arg == "--source";
    if (arg != "--source") target_name = arg;
  }
  const Target target = driver::resolve_target(target_name);
  if (target.matrix_instructions.empty()) fail("{} has no matrix instructions", target_name);

  const Func matmul = define_matmul();
  fmt::print("{:<24}{:>14}{:>14}{:>14}{:>16}\n", "", "instructions", "matrix ones", "bytes read",
             "bank conflicts");
  report("a thread for each sum", a_thread_for_each_sum(matmul), target);
  report("tiles in registers", tiles_in_registers(matmul, target), target);
  report("tensor cores", tensor_cores(matmul, target), target);
  report("swizzled", swizzled(matmul, target), target);
  const Schedule last = pipelined(matmul, target);
  report("pipelined", last, target);
  driver::Dumper nowhere({});
  if (prints_source)
    fmt::print("\n{}\n{}", to_text(last.func()),
               driver::generate_code({last.func()}, target, nowhere).source);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
