#include <array>
#include <string>

#include "driver/run_kernel.h"
#include "schedule/lower.h"
#include "schedule/schedule.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/compute.h"
#include "tir/parser.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::driver {
namespace {

using namespace tir;
using schedule::Loop;
using schedule::Schedule;
using testing::HasSubstr;

constexpr std::array targets{"cuda:sm_80", "nvptx:sm_80", "rocm:gfx942"};

/// Runs the schedule in the interpreter and in the emulator, and compares both with the plain loops.
void expect_same_result(const Func& plain, const Schedule& s, const Target& target) {
  const std::vector<Array> inputs = random_inputs(plain);
  const std::vector<Array> expected = interpret(plain, inputs);
  EXPECT_EQ(difference(interpret(s.func(), inputs), expected), "");
  EXPECT_EQ(difference(run_kernel(Kernel(s.func(), target), target, inputs), expected), "");
}

DeviceKernel lowered(const Schedule& s, const Target& target) {
  return schedule::lower_for_gpu(s.func(), target).kernels.at(0);
}

/// The instruction's own term, over larger matrices. The right one is `[k, n]` if it `is_transposed`.
Func product_like(const MatrixInstruction& instruction, int64_t m, int64_t n, int64_t k, bool is_transposed) {
  const Block& block = *blocks_in(instruction.meaning.body)[0];
  const std::vector<Expr> loads = loads_in(block);
  const Tensor a("a", loads[0]->dtype, {m, k});
  const Tensor b("b", loads[1]->dtype, is_transposed ? Shape{k, n} : Shape{n, k});
  const Axis depth = make_axis("k", k);
  const Tensor c = reduce("c", {m, n}, {depth}, *block.combiner, [&](const Indices& i) {
    const Expr right = is_transposed ? b(depth.var, i[1]) : b(i[1], depth.var);
    return substitute(block.assignments[0].value, {{loads[0], a(i[0], depth.var)}, {loads[1], right}});
  });
  return make_func("product", {a, b}, {c});
}

void share_copy(Schedule& s, const std::string& block, const std::string& buffer, const Loop& at,
                int64_t threads) {
  const std::string copy = s.cache_read(block, buffer);
  s.compute_at(copy, at);
  const std::vector<Loop> loops = s.loops(copy);
  const auto [steps, thread] = s.split(s.fuse({loops.end() - 2, loops.end()}), threads);
  s.reorder({thread, steps});
  s.bind(thread, LoopKind::thread_x);
}

/// Two warps share the rows, and take both operands from shared memory, half of the sum at a time.
Schedule tensorized(const Func& func, const MatrixInstruction& instruction) {
  Schedule s(func);
  const std::string store = s.cache_write("c");
  const std::vector<Loop> loops = s.loops("c");
  const auto [block, all_rows] = s.split(loops[0], s.extent(loops[0]).int_value());
  const auto [warp, rows] = s.split(all_rows, s.extent(all_rows).int_value() / 2);
  const auto [steps, depth] = s.split(loops[2], s.extent(loops[2]).int_value() / 2);
  s.reorder({steps, warp, rows, loops[1], depth});
  s.bind_digit(warp, instruction.threads());
  s.tensorize(rows, instruction.name);
  s.reverse_compute_at(store, block);
  for (const char* operand : {"a", "b"}) share_copy(s, "c", operand, steps, 2 * instruction.threads());
  s.bind(block, LoopKind::blocks);
  return s;
}

TEST(Tensorize, EveryInstructionMeansItsLoops) {
  for (const MatrixInstruction& instruction : matrix_instructions()) {
    int runs = 0;
    for (const char* name : {"cuda:sm_80", "nvptx:sm_80", "rocm:gfx942", "rocm:gfx90a"}) {
      const Target target = resolve_target(name);
      if (!contains(target.matrix_instructions, instruction.name)) continue;
      SCOPED_TRACE(instruction.name + " on " + name);
      const Func func = product_like(instruction, 2 * instruction.m, instruction.n * (runs % 2 + 1),
                                     2 * instruction.k, runs % 2 == 1);
      expect_same_result(func, tensorized(func, instruction), target);
      ++runs;
    }
    EXPECT_GT(runs, 0) << instruction.name;
  }
}

TEST(Tensorize, SumsStayInRegistersAndFragmentsAreLoadedOnce) {
  const MatrixInstruction& instruction = *find_matrix_instruction("mma_m16n8k16_f16");
  const Schedule s = tensorized(product_like(instruction, 64, 32, 32, true), instruction);
  const DeviceKernel kernel = lowered(s, resolve_target("cuda:sm_80"));
  EXPECT_EQ(kernel.shared_bytes, (64 + 32) * 16 * 2);
  std::map<std::string, int> calls;
  walk(kernel.func.body, [&](const Stmt& stmt) {
    if (const auto* call = stmt.as<WarpCall>()) ++calls[call->instruction];
  });
  EXPECT_EQ(calls,
            (std::map<std::string, int>{{"ldmatrix", 2}, {"ldmatrix_trans", 2}, {instruction.name, 8}}));
}

TEST(Tensorize, PrintsParsesAndReplays) {
  const MatrixInstruction& instruction = *find_matrix_instruction("mfma_16x16x16_bf16");
  const Func func = product_like(instruction, 32, 16, 32, false);
  const Schedule s = tensorized(func, instruction);
  const std::string text = to_text(s.func());
  EXPECT_THAT(text, HasSubstr("tensorized(mfma_16x16x16_bf16) for"));
  EXPECT_EQ(to_text(parse_func(text)), text);
  Schedule again(func);
  again.replay(schedule::parse_trace(to_text(s.trace())));
  EXPECT_EQ(to_text(again.func()), text);
}

/// `(s - max(s)) @ v`, where `s = q @ k^T`.
Func chained_products() {
  const Tensor q("q", DType::f16, {32, 16});
  const Tensor k("k", DType::f16, {32, 16});
  const Tensor v("v", DType::f16, {32, 16});
  const auto wide = [](const Expr& x) { return cast(DType::f32, x); };
  const Axis d = make_axis("d", 16);
  const Axis j = make_axis("j", 32);
  const Tensor s = reduce("s", {32, 32}, {d}, sum_of(DType::f32),
                          [&](const Indices& i) { return wide(q(i[0], d.var)) * wide(k(i[1], d.var)); });
  const Tensor top =
      reduce("top", {32}, {j}, max_of(DType::f32), [&](const Indices& i) { return s(i[0], j.var); });
  const Tensor p =
      compute("p", s.shape(), [&](const Indices& i) { return cast(DType::f16, s(i) - top(i[0])); });
  const Tensor o = reduce("o", {32, 16}, {j}, sum_of(DType::f32),
                          [&](const Indices& i) { return wide(p(i[0], j.var)) * wide(v(j.var, i[1])); });
  return make_func("chain", {q, k, v}, {o});
}

TEST(Tensorize, OneProductFeedsTheNextThroughRegisters) {
  const Func func = chained_products();
  for (const char* name : targets) {
    SCOPED_TRACE(name);
    const Target target = resolve_target(name);
    const MatrixInstruction& instruction = *find_matrix_instruction(target.matrix_instructions[0]);
    Schedule s(func);
    const std::string store = s.cache_write("o");
    const auto [warp, rows] = s.split(s.loops(store)[0], 16);
    for (const char* block : {"o", "p", "top", "s"}) s.compute_at(block, warp);
    for (const std::string& block : std::vector<std::string>{store, "p", "top"}) {
      const std::vector<Loop> loops = s.loops(block);
      s.distribute(loops[1], instruction.result.rows);
      s.distribute(loops[2], instruction.result.columns);
    }
    for (const char* block : {"o", "s"}) s.tensorize(s.loops(block)[1], instruction.name);
    s.bind_digit(warp, target.warp_size);
    EXPECT_EQ(lowered(s, target).shared_bytes, 0);
    expect_same_result(func, s, target);
  }
}

TEST(Digits, BlocksThatAreDealtOutDifferentlyMeetInSharedMemory) {
  const Tensor x("x", DType::f32, {12, 20});
  const Axis j = make_axis("j", 20);
  const Tensor y = compute("y", x.shape(), [&](const Indices& i) { return x(i) * 2; });
  const Tensor sums =
      reduce("sums", {12}, {j}, sum_of(DType::f32), [&](const Indices& i) { return y(i[0], j.var); });
  const Func func =
      make_func("f", {x}, {compute("z", x.shape(), [&](const Indices& i) { return y(i) - sums(i[0]); })});
  const Target target = resolve_target("nvptx:sm_80");
  const std::array<Fragment, 3> layouts{
      {{{1, 8, 4}, {2, 4, 1}}, {{1, 2, 1}, {1, 8, 2}}, {{3, 3, 32}, {4, 2, 8}}}};
  for (size_t choice = 0; choice < 27; choice += 2) {
    SCOPED_TRACE(choice);
    Schedule s(func);
    const Loop block = s.split(s.loops("z")[0], 12)[0];
    s.compute_at("sums", block);
    s.compute_at("y", block);
    size_t rest = choice;
    for (const char* name : {"y", "sums", "z"}) {
      const Fragment& layout = layouts.at(std::exchange(rest, rest / 3) % 3);
      const std::vector<Loop> loops = s.loops(name);
      s.distribute(loops[1], layout.rows);
      s.distribute(loops[2], layout.columns);
    }
    s.bind(block, LoopKind::blocks);
    EXPECT_EQ(lowered(s, target).shared_bytes == 0, choice % 13 == 0);
    expect_same_result(func, s, target);
  }
}

TEST(Tensorize, RefusalsNameTheCause) {
  const MatrixInstruction& instruction = *find_matrix_instruction("mma_m16n8k16_f16");
  const std::string& name = instruction.name;
  Schedule s(product_like(instruction, 24, 8, 16, false));
  const std::vector<Loop> loops = s.loops("c");
  const auto refuses = [&](const std::function<void()>& step, const std::string& reason) {
    const std::string before = to_text(s.func()) + to_text(s.trace());
    EXPECT_THAT(step, FailsWith(reason));
    EXPECT_EQ(to_text(s.func()) + to_text(s.trace()), before);
  };
  refuses([&] { s.tensorize(loops[0], "wmma"); }, "there is no such instruction; there are: mma_");
  refuses([&] { s.tensorize(loops[1], name); }, "it must be the first of three loops");
  refuses([&] { s.tensorize(loops[0], name); }, "is 24, not a constant multiple of 16");
  refuses([&] { s.tensorize(loops[0], "mma_m16n8k16_bf16"); }, "where left is bf16");
  const auto [tiles, rows] = s.split(loops[0], 16);
  refuses([&] { s.tensorize(rows, name); }, "the tile is ragged");
  s.reorder({loops[2], loops[1]});
  refuses([&] { s.tensorize(rows, name); }, "is not a reduction loop");
  s.bind_digit(tiles, 4);
  refuses([&] { s.bind_digit(rows, 1); }, "overlap: 2 at stride 4, and 16 at stride 1");
  refuses([&] { s.bind_digit(rows, 128); }, "do not fit in 1024 threads");

  s = tensorized(product_like(instruction, 32, 8, 32, false), instruction);
  const std::vector<Loop> nest = s.loops("c");
  refuses([&] { s.reorder({nest[5], nest[4]}); }, "runs as part of " + name);
  refuses([&] { s.split(nest[3], 2); }, "is already tensorized");
  EXPECT_THAT([&] { lowered(s, resolve_target("cuda:sm_75")); }, FailsWith("has no matrix instructions"));
  EXPECT_THAT([&] { lowered(s, resolve_target("rocm:gfx942")); }, FailsWith("the target has only mfma_"));
}

}  // namespace
}  // namespace heddle::driver
