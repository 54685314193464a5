// Tutorial 1: a matmul from naive to fast, one primitive at a time.
//
//   build/bin/tutorial-matmul [size] [--loops]
//
// A Heddle kernel has two halves. The *definition* says what each element is, and the *schedule* says in what
// order to compute them. Each lesson below changes only the schedule, then compiles it, checks the answer
// against float64 and prints the speed. --loops also prints the loops after each lesson.

#include <fmt/core.h>

#include <chrono>
#include <cmath>
#include <random>

#include "codegen/cpu.h"
#include "driver/kernel.h"
#include "schedule/schedule.h"
#include "support/cpu_count.h"
#include "support/error.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "topi/rules/cpu.h"

namespace {

using namespace heddle;
using namespace heddle::tir;
using schedule::Schedule;

/// c[i, j] is the sum over k of a[i, k] * b[k, j]. Nothing here says how to loop.
Func define_matmul(int64_t size) {
  const Tensor a("a", DType::f32, {size, size});
  const Tensor b("b", DType::f32, {size, size});
  const Axis k = make_axis("k", size);
  const Tensor c = reduce("c", {size, size}, {k}, sum_of(DType::f32),
                          [&](const Indices& i) { return a(i[0], k.var) * b(k.var, i[1]); });
  return make_func("matmul", {a, b}, {c});
}

using Report = std::function<void(const std::string& lesson, const Schedule&)>;

void take_lessons(const Func& matmul, const Target& target, const Report& report) {
  // A new schedule has one loop for each axis. The innermost walks down a column of b, so each step misses
  // the cache, and each addition waits for the one before.
  Schedule s(matmul);
  const std::vector<schedule::Loop> loops = s.loops("c");
  const auto [i, j, k] = std::tie(loops[0], loops[1], loops[2]);
  report("naive", s);

  // With j innermost, both b and c are walked along their rows, and the additions are independent.
  s.reorder({k, j});
  report("reorder", s);

  // Independent iterations can be the lanes of one instruction. The size need not be a multiple of the
  // vector: split guards the tail. Two vectors cover a cache line on most machines.
  const int lanes = target.vector_lanes(DType::f32);
  const auto [panel, column] = s.split(j, int64_t{2} * lanes);
  s.vectorize(column);
  report("split, vectorize", s);

  // Every multiply-add still loads b, and loads and stores c. In a tile of 6 rows by 2 vectors, each load of
  // b serves 6 of them.
  const auto [tile, row] = s.split(i, 6);
  s.reorder({panel, tile, k, row, column});
  s.unroll(row);
  report("split, reorder, unroll", s);

  // Sum into a temporary, and store it when the tile is done. Placed there, the temporary shrinks to 12
  // vectors, which stay in registers for the whole of loop k.
  s.reverse_compute_at(s.cache_write("c"), tile);
  report("cache_write", s);

  // The guards for the ragged last tile and panel are tested in every iteration. Give the others their own
  // code.
  s.partition(tile);
  s.partition(panel);
  report("partition", s);

  // All the tiles read the same panel of b, whose rows lie far apart. Copy it, once, into contiguous memory.
  const std::string packed = s.cache_read("c", "b");
  s.compute_at(packed, panel);
  s.vectorize(s.loops(packed).back());
  report("cache_read, compute_at", s);

  // A step that would change the answer is refused, and leaves the schedule as it was.
  try {
    s.parallel(k);
  } catch (const Error& refusal) {
    fmt::print("  ({})\n", refusal.what());
  }

  // Panels write different columns, and each has its own copy of b, so threads can share them out.
  s.parallel(panel);
  report("parallel", s);

  // The steps are a trace, which can be saved as text and replayed. The rule that schedules every model's
  // matmuls makes such a trace too, from the same primitives, with a tile chosen for the target's registers.
  fmt::print("\n{}\n", to_text(s.trace()));
  Schedule by_rule(matmul);
  topi::schedule_for_cpu(by_rule, target);
  report("the default rule", by_rule);
}

/// Random matrices, their product in float64, and a stopwatch.
class Bench {
 public:
  Bench(int64_t size, const Target& target) : target_(target), expected_(size * size) {
    std::mt19937 random(size);
    for (Array& input : inputs_) {
      input = Array(DType::f32, {size, size});
      for (float& element : input.elements<float>())
        element = std::uniform_real_distribution<float>(-1, 1)(random);
    }
    const auto a = inputs_[0].elements<float>();
    const auto b = inputs_[1].elements<float>();
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t k = 0; k < size; ++k) {
        for (int64_t j = 0; j < size; ++j)
          expected_[i * size + j] += double{a[i * size + k]} * b[k * size + j];
      }
    }
    flops_ = 2 * std::pow(size, 3);
  }

  double gigaflops_per_second(const Schedule& s) {
    using Clock = std::chrono::steady_clock;
    const driver::Kernel kernel(s.func(), target_);
    check(kernel.run(executor_, inputs_)[0]);
    const auto start = Clock::now();
    int runs = 0;
    for (; Clock::now() - start < std::chrono::milliseconds(100); ++runs) kernel.run(executor_, inputs_);
    return flops_ * runs / std::chrono::duration<double, std::nano>(Clock::now() - start).count();
  }

 private:
  void check(const Array& result) const {
    for (size_t i = 0; i < expected_.size(); ++i) {
      const float actual = result.elements<float>()[i];
      if (!(std::abs(actual - expected_[i]) < 1e-3))
        fail("element {} is {}, not {}", i, actual, expected_[i]);
    }
  }

  const Target& target_;
  runtime::Executor executor_{available_cpus()};
  std::vector<Array> inputs_{2};
  std::vector<double> expected_;
  double flops_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  int64_t size = 1024;
  bool prints_loops = false;
  for (const std::string arg : std::span(argv, argc).subspan(1)) {
    prints_loops |= arg == "--loops";
    if (arg != "--loops") size = std::strtol(arg.c_str(), nullptr, 10);
  }
  if (size < 1) fail("usage: tutorial-matmul [size] [--loops]");

  const Target target = codegen::parse_target("cpu");
  Bench bench(size, target);
  take_lessons(define_matmul(size), target, [&](const std::string& lesson, const Schedule& s) {
    fmt::print("{:<26}{:7.1f} GFLOP/s\n", lesson, bench.gigaflops_per_second(s));
    if (prints_loops) fmt::print("{}\n", to_text(s.func()));
  });
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
