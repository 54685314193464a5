// Hand-written GPU schedules, compiled by each back end and run in the emulator, which also looks for races.

#include "driver/run_kernel.h"
#include "schedule/lower.h"
#include "schedule/random_schedule.h"
#include "support/property.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/reduction.h"
#include "topi/rules/gpu.h"

namespace heddle::driver {
namespace {

using namespace tir;
using schedule::Schedule;

std::vector<Array> emulate(const Func& scheduled, const Target& target, const std::vector<Array>& inputs) {
  return run_kernel(Kernel(scheduled, target), target, inputs);
}

/// Every element of a row gets the row's reduction, so every thread must hold it.
Func spread_reduction(int rows, int length, DType dtype, const Combiner& combiner) {
  const Tensor x("x", dtype, {rows, length});
  const Axis k = make_axis("k", length);
  const auto results = reduce_tuple("r", {rows}, {k}, combiner, [&](const Indices& i) {
    const Tuple term{x(i[0], k.var), k.var};
    return Tuple(term.begin(), term.begin() + std::ssize(combiner.identity));
  });
  return make_func(
      "spread", {x},
      {compute("y", x.shape(), [&](const Indices& i) { return cast(dtype, results.back()(i[0])) - x(i); })});
}

/// One element for each thread, up to `most_threads`.
Schedule row_for_each_group(const Func& func, int rows_per_block, int most_threads = 1024) {
  Schedule s(func);
  const auto [blocks, row] = s.split(s.loops("y")[0], rows_per_block);
  s.compute_at("r", row);
  for (const char* block : {"y", "r"}) {
    const schedule::Loop along = s.loops(block).back();
    const auto [steps, thread] = s.split(along, std::min<int64_t>(s.extent(along).int_value(), most_threads));
    s.reorder({thread, steps});
    s.bind(thread, LoopKind::thread_x);
  }
  s.bind(blocks, LoopKind::blocks);
  s.bind(row, LoopKind::thread_y);
  return s;
}

class GpuLowering : public testing::TestWithParam<const char*> {
 protected:
  /// All the data is negative, so that an idle lane which contributes 0 shows in a maximum.
  void expect_right(const Func& func, const Schedule& s) const {
    const std::vector<Array> inputs = random_inputs(func);
    for (int64_t i = 0; i < inputs[0].size(); ++i) {
      const Scalar value = read_scalar(inputs[0], i);
      write_scalar(inputs[0], i, {-1 - std::abs(value.integer), -1 - std::abs(value.real)});
    }
    EXPECT_EQ(difference(emulate(s.func(), target, inputs), interpret(func, inputs), 1e-5), "")
        << to_text(s.func());
  }

  const Target target = resolve_target(GetParam());
};

TEST_P(GpuLowering, AllreduceTakesAnyExtentAndRows) {
  for (const int length : {1, 11, 16, 26, 32, 33, 49, 64, 96, 128, 1000, 1024, 4097}) {
    const Func func = spread_reduction(19, length, DType::f32, max_of(DType::f32));
    expect_right(func, row_for_each_group(func, length <= 64 ? 16 : length <= 128 ? 3 : 1));
  }
}

TEST_P(GpuLowering, AllreduceTakesAnyCombiner) {
  const Combiner argmin = topi::extreme_with_position(DType::f32, topi::Extreme::least, topi::Tie::first);
  for (const Combiner& combiner : {sum_of(DType::f32), min_of(DType::f32), product_of(DType::f32), argmin}) {
    for (const int length : {11, 70}) {
      const Func func = spread_reduction(5, length, DType::f32, combiner);
      expect_right(func, row_for_each_group(func, 3));
    }
  }
}

TEST_P(GpuLowering, AllreduceTakesAnyType) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f64, DType::i32, DType::i64}) {
    const Func func = spread_reduction(3, 70, dtype, is_half(dtype) ? max_of(dtype) : sum_of(dtype));
    expect_right(func, row_for_each_group(func, 2));
  }
}

TEST_P(GpuLowering, ScratchIsGuardedInALoop) {
  const Func func = spread_reduction(5, 200, DType::f32, sum_of(DType::f32));
  Schedule s(func);
  s.compute_at("r", s.loops("y")[0]);
  for (const char* block : {"y", "r"}) s.bind(s.loops(block).back(), LoopKind::thread_x);
  expect_right(func, s);
}

TEST_P(GpuLowering, ASumOverBlocksIsAtomic) {
  for (const DType dtype : {DType::f32, DType::i64}) {
    const Tensor x("x", dtype, {1000});
    const Func func = make_func("total", {x}, {topi::sum(x, {0}, topi::Dims::drop)});
    Schedule s(func);
    const auto [blocks, thread] = s.split(s.loops("sum")[0], 96);
    s.bind(blocks, LoopKind::blocks);
    s.bind(thread, LoopKind::thread_x);
    EXPECT_EQ(schedule::lower_for_gpu(s.func(), target).kernels.size(), 2) << "one launch clears the sum";
    expect_right(func, s);
  }
}

TEST_P(GpuLowering, TheDefaultRulesKeepRandomChainsRight) {
  check_property(25, [&] {
    const Func func = schedule::random_func();

    Schedule s(func);
    topi::schedule_for_gpu(s, target);
    RC_LOG() << to_text(s.func());
    const std::vector<int64_t> dims = schedule::random_dims(func, 0);
    const std::vector<Array> inputs = random_inputs(func, dims);
    RC_ASSERT(difference(emulate(s.func(), target, inputs), interpret(func, inputs, dims)) == "");
  });
}

INSTANTIATE_TEST_SUITE_P(, GpuLowering,
                         testing::Values("cuda:sm_90", "nvptx:sm_90", "rocm:gfx942", "rocm:gfx1100"),
                         [](const auto& info) { return NameSupply().fresh(info.param); });

TEST(GpuLoweringProperty, RandomSchedulesAreRightOrRefused) {
  const Target target = resolve_target("nvptx:sm_90");
  check_property(150, [&] {
    const Func func = schedule::random_func();
    Schedule s(func);
    schedule::apply_random_steps(s, pick(5, 25));
    // Only a plain axis gives a kernel its symbolic extents.
    const auto is_plain = [&](const Buffer& input) { return s.layout_of(input.name()).empty(); };
    RC_PRE(func.dims.empty() || std::ranges::all_of(func.inputs, is_plain));
    for (const std::string& block : map_to_vector(blocks_in(s.func().body), &Block::name)) {
      try {
        if (!s.loops(block).empty()) s.bind(s.loops(block).back(), LoopKind::thread_x);
      } catch (const Error&) {
        continue;  // It is already bound, unrolled or vectorized.
      }
    }
    RC_LOG() << to_text(s.func());
    try {
      schedule::lower_for_gpu(s.func(), target);
    } catch (const Error& refusal) {
      RC_PRE(!std::string_view(refusal.what()).starts_with("cannot "));
      throw;
    }
    const std::vector<int64_t> dims = schedule::random_dims(func, 1);
    const std::vector<Array> inputs = random_inputs(func, dims);
    const auto actual = emulate(s.func(), target, laid_out(inputs, func.inputs, s));
    RC_ASSERT(difference(actual, laid_out(interpret(func, inputs, dims), func.outputs, s)) == "");
  });
}

TEST(GpuLimits, AreNamedWhenExceeded) {
  const Target target = resolve_target("nvptx:sm_80");
  const auto lowering = [&](const Schedule& s) {
    return [&target, s] { schedule::lower_for_gpu(s.func(), target); };
  };
  const Func func = spread_reduction(4, 50000, DType::f32, max_of(DType::f32));
  EXPECT_THAT(lowering(row_for_each_group(func, 2)),
              FailsWith("a block would have 2048 threads, and the limit is 1024"));

  Schedule s = row_for_each_group(func, 1);
  const std::string cache = s.cache_read("y", "x");
  s.compute_at(cache, s.loops("y")[1]);
  s.bind(s.split(s.loops(cache).back(), 100)[1], LoopKind::thread_x);
  EXPECT_THAT(lowering(s), FailsWith("bytes of shared memory, and the limit is"));

  Schedule plain(func);
  EXPECT_THAT([&] { plain.bind(plain.loops("r")[1], LoopKind::blocks); },
              FailsWith("only a sum of i32, i64, f32 or f64 can be atomic"));
  plain.bind(plain.loops("y")[1], LoopKind::blocks);
  EXPECT_THAT(lowering(plain), FailsWith("must be outermost"));
}

TEST(GpuSharedMemory, IsReusedOnceItsBufferIsDone) {
  Tensor y("x", DType::f32, {64});
  const Tensor x = y;
  for (const char* name : {"a", "b", "c", "y"})
    y = compute(name, {64}, [&](const Indices& i) { return y(63 - i[0]) + 1; });
  const Func func = make_func("reverse", {x}, {y});
  Schedule s(func);
  const schedule::Loop once = s.split(s.loops("y")[0], 64)[0];
  for (const char* stage : {"c", "b", "a"}) s.compute_at(stage, once);
  for (const char* stage : {"a", "b", "c", "y"}) s.bind(s.loops(stage).back(), LoopKind::thread_x);
  s.bind(once, LoopKind::blocks);
  const Target target = resolve_target("nvptx:sm_80");
  EXPECT_EQ(schedule::lower_for_gpu(s.func(), target).kernels[0].shared_bytes, 2 * 64 * 4);
  EXPECT_EQ(difference(emulate(s.func(), target, random_inputs(func)), interpret(func, random_inputs(func))),
            "");
}

}  // namespace
}  // namespace heddle::driver
