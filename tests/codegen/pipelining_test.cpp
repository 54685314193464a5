// Pipelined loops, from the schedule to the emulator, which finds any missing wait or barrier.

#include <functional>
#include <regex>

#include "codegen/gpu.h"
#include "codegen/parse_target.h"
#include "heddle/emulator.h"
#include "runtime/kernel_abi.h"
#include "schedule/lower.h"
#include "schedule/schedule.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/compute.h"
#include "tir/parser.h"
#include "tir/printer.h"

namespace heddle::codegen {
namespace {

using namespace tir;
using schedule::Loop;
using schedule::Schedule;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t step = 32;

/// y = left(a) @ b.T, in tiles of 8 by 8 with a thread for each element. Both sides are ragged.
struct Product {
  DType dtype = DType::f16;
  Expr depth = make_dim("n", {0, 1000}) * 8;
  int64_t stages = 3;
  bool pads = true;
  LoopKind tiles = LoopKind::blocks;
  std::function<Expr(const Tensor& a, const Indices& i)> left = [](const Tensor& a, const Indices& i) {
    return a(i);
  };

  Func definition() const {
    const Tensor a("a", dtype, {11, depth});
    const Tensor b("b", dtype, {7, depth});
    const Tensor x = compute("x", a.shape(), [&](const Indices& i) { return left(a, i); });
    const Axis k = make_axis("k", depth);
    return make_func("product", {a, b}, {reduce("y", {11, 7}, {k}, sum_of(DType::f32), [&](const Indices& i) {
                       return cast(DType::f32, x(i[0], k.var)) * cast(DType::f32, b(i[1], k.var));
                     })});
  }

  Schedule scheduled() const {
    Schedule s(definition());
    const std::string store = s.cache_write("y");
    const std::vector<Loop> loops = s.loops("y");
    const std::vector<std::string> fills =
        pads ? s.pad(loops[2], step)
             : std::vector<std::string>{s.cache_read("y", "x"), s.cache_read("y", "b")};
    s.compute_inline("x");
    const auto [rows, columns, row, column] = s.tile(loops[0], loops[1], 8, 8);
    const auto [steps, in_step] = s.split(loops[2], step);
    s.reorder({steps, row, column});
    s.bind(s.fuse({row, column}), LoopKind::thread_x);
    s.reverse_compute_at(store, columns);
    const int64_t lanes = 16 / static_cast<int64_t>(size_of(dtype));
    for (const std::string& fill : fills) {
      s.compute_at(fill, steps);
      const std::vector<Loop> own = s.loops(fill);
      const auto [chunks, in_chunk] = s.split(own.back(), lanes);
      const auto [rounds, thread] = s.split(s.fuse({own[own.size() - 2], chunks}), 16);
      s.bind(thread, LoopKind::thread_x);
      s.vectorize(in_chunk);
      s.transform_layout(fill, swizzle_map(2, step, dtype));
    }
    if (tiles == LoopKind::blocks) s.bind(s.fuse({rows, columns}), tiles);
    s.pipeline(steps, stages);
    return s;
  }
};

int64_t count_of(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), expression), {});
}

class Pipelining : public testing::TestWithParam<std::string> {
 protected:
  /// Compiles once, and checks the answer for each value of the symbolic extent.
  void check(const Product& product, const std::vector<int64_t>& sizes = {0, 1, 4, 7, 8, 12, 13, 29}) {
    const Func plain = product.definition();
    kernel = schedule::lower_for_gpu(product.scheduled().func(), target).kernels.at(0);
    text = to_text(kernel.func);
    library = compile_for_gpu({kernel}, target);
    for (const int64_t size : sizes) {
      const std::vector<int64_t> dims(plain.dims.size(), size);
      const std::vector<Array> inputs = random_inputs(plain, dims);
      const Array y(DType::f32, {11, 7});
      std::vector<emulator::Argument> arguments = map_to_vector(kernel.func.inputs, [&](const Buffer& input) {
        return emulator::Argument{inputs[input.name() == "a" ? 0 : 1]};
      });
      arguments.push_back({y, emulator::Argument::Passing::unset_buffer});
      arguments.push_back({Array(DType::u8, {sizeof(runtime::BadIndex)})});
      for (const int64_t dim : dims)
        arguments.push_back({to_array({.integer = dim}), emulator::Argument::Passing::value});
      counters = emulator::launch(library.portable, kernel.func.name,
                                  {{kernel.blocks.int_value(), 1, 1}, {kernel.threads, 1, 1}}, arguments);
      EXPECT_EQ(difference({y}, interpret(plain, inputs, dims)), "") << "for " << size << " in\n" << text;
    }
  }

  static Array to_array(Scalar value) {
    const Array array(DType::i64, {});
    write_scalar(array, 0, value);
    return array;
  }

  const Target target = parse_target(GetParam());
  DeviceKernel kernel;
  std::string text;
  GpuLibrary library;
  KernelCounters counters;
};

TEST_P(Pipelining, AnyTripCountTakesOneBarrierAStep) {
  for (const int64_t stages : {2, 4}) {
    check({.stages = stages});
    EXPECT_EQ(count_of(text, "barrier"), 1) << text;
    EXPECT_EQ(kernel.shared_bytes, (target.has_async_copies ? stages : 2) * (8 + 7) * step * 2);
    EXPECT_EQ(count_of(library.portable, "cp.async.cg") > 0, target.has_async_copies);
    EXPECT_EQ(counters.accesses_by_width[16] * 16, counters.global_bytes_read);
    EXPECT_EQ(counters.global_bytes_read, (11 + 2 * 7) * 29 * 8 * 2);
  }
}

TEST_P(Pipelining, AShortLoopNeedsFewerStages) {
  check({.depth = 2 * step, .stages = 4}, {0});
  EXPECT_EQ(kernel.shared_bytes, 2 * (8 + 7) * step * 2);
  check({.depth = 8}, {0});
  EXPECT_THAT(text, Not(HasSubstr("async")));
}

TEST_P(Pipelining, CopiesAreAsWideAsTheRowsAllow) {
  for (const auto& [depth, bytes] : {std::pair{100, 8}, {98, 4}, {99, 2}}) {
    check({.depth = depth}, {0});
    EXPECT_EQ(counters.accesses_by_width[bytes] * bytes - (bytes == 4 ? counters.global_bytes_written : 0),
              counters.global_bytes_read);
    EXPECT_EQ(count_of(text, "async") > 0, target.has_async_copies && bytes >= 4);
  }
}

TEST_P(Pipelining, GuardsNeedNoPadding) {
  check({.dtype = DType::f32, .depth = make_dim("n"), .pads = false}, {1, 33, 130});
  check({.dtype = DType::i8, .depth = 144, .pads = false}, {0});
}

TEST_P(Pipelining, AComputedWindowPassesThroughRegistersBesideACopiedOne) {
  check({.left = [](const Tensor& a, const Indices& i) {
    return if_then_else(i[1] >= 8, a(i[0], i[1] - 8) + 1, a(i)) * a(0, i[1]);
  }});
  EXPECT_EQ(count_of(text, "barrier"), 1) << text;
  EXPECT_EQ(kernel.shared_bytes, (2 * 8 + (target.has_async_copies ? 3 : 2) * 7) * step * 2);
}

TEST_P(Pipelining, ALoadUnderAConditionOnDataKeepsItsValue) {
  check({.left = [](const Tensor& a, const Indices& i) {
    return if_then_else(i[0] < 3, a(i), 0) + if_then_else(a(0, i[1]) > 0, a(i), 1);
  }});
}

TEST_P(Pipelining, ALoopAroundItWaitsBeforeFillingAgain) {
  check({.tiles = LoopKind::serial});
  EXPECT_EQ(count_of(text, "barrier"), 2) << text;
}

INSTANTIATE_TEST_SUITE_P(, Pipelining,
                         testing::Values("cuda:sm_80", "nvptx:sm_80", "nvptx:sm_75", "rocm:gfx942"),
                         [](const auto& info) {
                           return std::regex_replace(info.param, std::regex(":"), "_");
                         });

TEST(Pipeline, PrintsParsesReplaysAndMeansTheSame) {
  const Product product{.depth = 40};
  const Schedule s = product.scheduled();
  const std::string text = to_text(s.func());
  EXPECT_THAT(text, HasSubstr("pipelined(3) for"));
  EXPECT_EQ(to_text(parse_func(text)), text);
  Schedule again(product.definition());
  again.replay(s.trace());
  EXPECT_EQ(to_text(again.func()), text);

  const std::vector<Array> inputs = random_inputs(product.definition());
  const std::vector<Array> expected = interpret(product.definition(), inputs);
  EXPECT_EQ(difference(interpret(s.func(), inputs), expected), "");
  EXPECT_EQ(difference(interpret(schedule::lower(s.func()), flattened(inputs)), expected), "");
}

TEST(Pipeline, SaysWhyItRefuses) {
  Schedule s = Product{.stages = 1}.scheduled();
  const std::vector<Loop> loops = s.loops("y");
  EXPECT_THAT([&] { s.pipeline(loops[0], 2); }, FailsWith("is already blocks"));
  EXPECT_THAT([&] { s.pipeline(loops[1], 0); }, FailsWith("from 1 to 16 stages, not 0"));
  EXPECT_THAT([&] { s.pipeline(loops[3], 2); }, FailsWith("inside thread loop"));
  s.pipeline(loops[1], 2);
  EXPECT_THAT([&] { s.split(loops[1], 2); }, FailsWith("is already pipelined"));

  Schedule plain(Product{}.definition());
  EXPECT_THAT([&] { plain.pipeline(plain.loops("y")[2], 2); },
              FailsWith("use cache_read and compute_at first"));
}

TEST(Swizzle, PutsEightRowsOfAnyLengthInAllTheBanks) {
  for (int64_t length = 8; length <= 136; length += 8) {
    const IndexMap map = swizzle_map(2, length, DType::f16);
    const Shape shape = map.map_shape({16, length});
    EXPECT_EQ(element_count(shape).as_int(), 16 * length);
    for (int64_t column = 0; column < length; column += 8) {
      int places = 0;
      for (int64_t row = 8; row < 16; ++row)
        places |= 1 << flatten_indices(map({row, column}), shape).int_value() / 8 % 8;
      EXPECT_EQ(places, 0xff) << length;
    }
  }
  EXPECT_THAT([] { swizzle_map(2, 12, DType::f16); }, FailsWith("a row of 12 f16 cannot be swizzled"));
}

TEST(Swizzle, IsALayoutOnlyIfItsKeyIsKnown) {
  const IndexMap map = swizzle_map(2, 16, DType::f32);
  const Func packing = make_packing(DType::f32, {7, 32}, {map});
  const Array plain = random_inputs(packing, {}, true)[0];
  const Array packed = interpret(packing, {plain})[0];
  for (int64_t i = 0; i < plain.size(); ++i) {
    const int64_t place = flatten_indices(map({i / 32, i % 32}), packing.outputs[0].shape()).int_value();
    EXPECT_EQ(read_scalar(packed, place).real, read_scalar(plain, i).real);
  }
  Schedule s(Product{.depth = 8}.definition());
  for (const char* text : {"(i, j) -> (i, bit_xor(j, j // 2))", "(i, j) -> (bit_xor(i, j), bit_xor(j, i))"})
    EXPECT_THAT([&] { s.transform_layout("x", parse_index_map(text, {})); }, FailsWith("a place of its own"));
  s.transform_layout("x", parse_index_map("(i, j) -> (i, bit_xor(i % 4, j))", {}));
}

}  // namespace
}  // namespace heddle::codegen
