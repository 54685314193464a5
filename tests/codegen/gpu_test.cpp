#include "codegen/gpu.h"

#include <cstring>
#include <map>
#include <regex>

#include "codegen/edge_cases.h"
#include "codegen/toolkits.h"
#include "heddle/emulator.h"
#include "runtime/kernel_abi.h"
#include "support/math.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/parser.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::codegen {
namespace {

using namespace tir;
using testing::HasSubstr;
using testing::Not;

/// The launch is as large as the ranges of the function's two dims.
DeviceKernel to_kernel(const Func& func) {
  DeviceKernel kernel{func, func.dims[0]->range.max + 1, func.dims[1]->range.max + 1};
  walk(func.body, [&](const Stmt& stmt) {
    const auto* allocate = stmt.as<Allocate>();
    if (allocate == nullptr || !allocate->shared_offset) return;
    const int64_t bytes = allocate->buffer.shape()[0].int_value() * bits_of(allocate->buffer.dtype()) / 8;
    kernel.shared_bytes = std::max(kernel.shared_bytes, *allocate->shared_offset + bytes);
  });
  return kernel;
}

GpuLibrary compile(const std::string& text, const std::string& target) {
  return compile_for_gpu({to_kernel(parse_func(text))}, parse_target(target));
}

TEST(GpuTargets, HaveManyMultiprocessorsEvenWithoutMatrixUnits) {
  for (const char* name : {"cuda:sm_70", "nvptx:sm_75", "rocm:gfx906", "rocm:gfx1100"})
    EXPECT_GE(parse_target(name).multiprocessors, 32) << name;
}

int64_t count_matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return std::distance(std::sregex_iterator(text.begin(), text.end(), expression), {});
}

Array array_of(DType dtype, int64_t size, const std::function<int64_t(int64_t)>& element) {
  const Array array(dtype, {size});
  for (int64_t i = 0; i < size; ++i) write_scalar(array, i, int_constant(dtype, element(i))->value);
  return array;
}

Array zeros(DType dtype, int64_t size) {
  return array_of(dtype, size, [](int64_t) { return 0; });
}

class OnGpu : public testing::TestWithParam<std::string> {
 protected:
  /// Runs the compiled code in the emulator. Outputs start as zeros.
  std::vector<Array> run(const Func& func, const std::vector<Array>& inputs) {
    const DeviceKernel kernel = to_kernel(func);
    const std::vector<Array> outputs = map_to_vector(func.outputs, [](const Buffer& output) {
      return zeros(output.dtype(), output.shape()[0].int_value());
    });
    const Array report = zeros(DType::u8, sizeof(bad_index));
    library = compile_for_gpu({kernel}, target);
    const auto arguments = map_to_vector(concatenate(inputs, outputs, {report}),
                                         [](const Array& array) { return emulator::Argument{array}; });
    emulator::launch(library.portable, func.name, {{kernel.blocks.int_value(), 1, 1}, {kernel.threads, 1, 1}},
                     arguments);
    std::memcpy(&bad_index, report.data(), sizeof(bad_index));
    return outputs;
  }

  /// Checks one output for each formula of the inputs' elements and of the thread's position.
  void check_formulas(const std::vector<Array>& inputs,
                      const std::function<Tuple(const Tuple& elements, const Expr& position)>& formulas_of) {
    const int64_t size = inputs[0].size();
    const Var block = make_dim("block", {0, heddle::ceil_div(size, 64) - 1});
    const Var thread = make_dim("thread", {0, 63});
    const Var position = make_var("position");
    Func serial{.name = "formulas"};
    for (const Array& input : inputs) serial.inputs.emplace_back("x", input.dtype(), Shape{size});
    const Tuple formulas =
        formulas_of(map_to_vector(serial.inputs, [&](const Buffer& x) { return x(position); }), position);
    Body stores;
    for (const Expr& formula : formulas)
      stores.emplace_back(
          Store{{{serial.outputs.emplace_back("y", formula->dtype, Shape{size})(position), formula}}});

    Func threaded = serial;
    serial.body = {For{.var = position, .extent = size, .body = stores}};
    threaded.dims = {block, thread};
    threaded.body = {If{position < size, stores}};
    substitute(threaded.body, {{position, block * 64 + thread}});
    const std::vector<Array> actual = run(threaded, inputs);
    const std::vector<Array> expected = interpret(serial, inputs);
    for (size_t i = 0; i < formulas.size(); ++i) {
      EXPECT_EQ(difference({actual[i]}, {expected[i]}, tolerance_of(formulas[i])), "")
          << to_text(formulas[i]);
    }
  }

  /// The vendors' functions are good to a few units in the last place. All else is exact.
  static double tolerance_of(const Expr& formula) {
    if (formula->op <= Op::sqrt) return 0;
    switch (formula->dtype) {
      case DType::f64: return 4 * 0x1p-52;
      case DType::f32: return 4 * 0x1p-23;
      case DType::f16: return 0x1p-10;
      default: return 0x1p-7;
    }
  }

  const Target target = parse_target(GetParam());
  GpuLibrary library;
  runtime::BadIndex bad_index{};
};

std::vector<DType> every_type() {
  std::vector<DType> all;
  for (int code = 0; code <= static_cast<int>(DType::f64); ++code) all.push_back(static_cast<DType>(code));
  return all;
}

TEST_P(OnGpu, OperationsMatchTheInterpreter) {
  for (const DType dtype : every_type()) {
    SCOPED_TRACE(name_of(dtype));
    check_formulas(edge_pairs(dtype), [](const Tuple& x, const Expr&) { return every_operation(x); });
  }
}

TEST_P(OnGpu, HalfFloatsAreRoundedAfterEachOperation) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    check_formulas(edge_pairs(DType::f32), [&](const Tuple& x, const Expr&) {
      const Expr a = cast(dtype, x[0]);
      const Expr b = cast(dtype, x[1]);
      return Tuple{cast(DType::f32, a), cast(DType::f32, a + b - b),
                   bitcast(DType::u16, min(select(a < b, a, 1.0), 9.0))};
    });
  }
}

TEST_P(OnGpu, IndexMathIsExactOnBothSidesOf32Bits) {
  check_formulas({zeros(DType::i64, 200)}, [](const Tuple& x, const Expr& i) {
    const Expr wide = i * 100'000'007;
    return Tuple{wide,
                 -wide,
                 floor_mod(wide, 1000) + 1,
                 floor_div(wide, int64_t{1} << 30),
                 i + (INT32_MAX - 100),
                 (i - 100) * (i - 50) * 1'000'000,
                 floor_div(i - 77, 8),
                 floor_mod(i - 77, 5),
                 floor_div(1000, i - 3),
                 floor_mod(wide, i),
                 min(wide, 70) * 3,
                 max(i - 9, wide),
                 select(i < 5, i, wide) * 2,
                 apply(Op::shift_left, {i, 40}),
                 apply(Op::shift_right, {i - 99, 40}),
                 apply(Op::bit_and, {i, 127}) * 100'000'007,
                 (x[0] + i) * INT64_MAX + INT64_MIN,
                 cast(DType::f32, i - 100),
                 cast(DType::u64, i - 100)};
  });
}

TEST_P(OnGpu, ShufflesMoveEveryTypeAcrossTheWholeWarp) {
  const Var thread = make_dim("thread", {0, 127});
  const int64_t lane_bits = target.warp_size / 2 + 1;
  Func func{.name = "exchange", .dims = {make_dim("block", {0, 0}), thread}};
  std::vector<Array> inputs, expected;
  for (const DType dtype : every_type()) {
    const Buffer x = func.inputs.emplace_back("x", dtype, Shape{128});
    const Buffer y = func.outputs.emplace_back("y", dtype, Shape{128});
    // Only odd lanes want the value, but all must take part.
    const Expr is_odd = eq(floor_mod(thread, 2), 1);
    func.body.emplace_back(
        Store{{{y(thread), select(is_odd, shuffle_xor(x(thread), lane_bits), x(thread))}}});
    const auto element = [&](int64_t i) {
      return dtype == DType::boolean ? i % 3 / 2 : (i - 60) * 0x10203040507;
    };
    const auto scaled = [&](int64_t i) { return is_half(dtype) ? i - 60 : element(i); };
    inputs.push_back(array_of(dtype, 128, scaled));
    expected.push_back(
        array_of(dtype, 128, [&](int64_t i) { return scaled(i % 2 == 1 ? i ^ lane_bits : i); }));
  }
  EXPECT_EQ(difference(run(func, inputs), expected), "");
}

TEST_P(OnGpu, BarriersOrderSharedMemoryAndOutputs) {
  const Func func = parse_func(R"(
    func reverse<block in 0..0, thread in 0..127>(x: f16[128]) -> (y: f16[128], z: f16[128]) {
      allocate first: i64[128] shared at 0 {
        allocate second: f16[128] shared at 1024 {
          first[thread] = 127 - thread
          second[thread] = x[thread]
          y[thread] = x[thread]
          barrier
          z[thread] = y[127 - thread]
          barrier
          y[thread] = second[first[thread]]
        }
      }
    })");
  const Array reversed = array_of(DType::f16, 128, [](int64_t i) { return 127 - i; });
  EXPECT_EQ(difference(run(func, {array_of(DType::f16, 128, std::identity())}), {reversed, reversed}), "");
}

TEST_P(OnGpu, AtomicAddsLoseNothing) {
  for (const DType dtype : {DType::i32, DType::i64, DType::f32, DType::f64}) {
    const Func func = parse_func(fmt::format(R"(
      func total<block in 0..2, thread in 0..63>(x: {0}[192]) -> (y: {0}[1]) {{
        allocate partial: {0}[1] shared at 0 {{
          allocate own: {0}[1] {{
            own[0] = x[0]
            atomic_add own[0], x[block * 64 + thread]
            if thread == 0 {{ partial[0] = x[0] }}
            barrier
            atomic_add partial[0], own[0]
            barrier
            if thread == 0 {{ atomic_add y[0], partial[0] }}
          }}
        }}
      }})",
                                             name_of(dtype)));
    const Array sum = array_of(dtype, 1, [](int64_t) { return -192 * 191 / 2; });
    EXPECT_EQ(difference(run(func, {array_of(dtype, 192, std::negate())}), {sum}), "") << name_of(dtype);
  }
}

TEST_P(OnGpu, TupleStoresReadBeforeTheyWrite) {
  const Var thread = make_dim("thread", {0, 0});
  const Buffer x("x", DType::i64, {1}), y("y", DType::i64, {3});
  const Func func{.name = "rotate",
                  .dims = {make_dim("block", {0, 0}), thread},
                  .inputs = {x},
                  .outputs = {y},
                  .body = {Store{{{y(0), x(0)}, {y(1), x(0) - 1}}},
                           Store{{{y(0), y(1)}, {y(1), y(0)}, {y(y(0)), y(0) * 10}}}}};
  const Array expected = array_of(DType::i64, 3, [](int64_t i) { return i < 2 ? i + 1 : 20; });
  EXPECT_EQ(difference(run(func, {array_of(DType::i64, 1, [](int64_t) { return 2; })}), {expected}), "");
}

TEST_P(OnGpu, OnlyTheChosenSideIsEvaluatedAndBadIndicesAreReported) {
  const Func func = parse_func(R"(
    func gather<block in 0..0, thread in 0..63>(x: i64[8], at: i64[40]) -> (y: i64[64]) {
      y[thread] = if_then_else(thread < 40, x[checked_index(at[thread], 8)] * x[checked_index(at[thread], 8)], -1)
    })");
  const Array x = array_of(DType::i64, 8, [](int64_t i) { return i + 2; });
  const Array at = array_of(DType::i64, 40, [](int64_t i) { return i % 8; });
  const Array expected =
      array_of(DType::i64, 64, [](int64_t i) { return i < 40 ? (i % 8 + 2) * (i % 8 + 2) : -1; });
  EXPECT_EQ(difference(run(func, {x, at}), {expected}), "");
  EXPECT_EQ(bad_index.is_set, 0);

  write_int(at, 32, -(int64_t{1} << 32));
  EXPECT_EQ(difference(run(func, {x, at}), {expected}), "");
  EXPECT_THAT(bad_index, testing::FieldsAre(1, 0, -(int64_t{1} << 32), 8));
}

TEST_P(OnGpu, VectorCopiesAreSingleAccessesForEveryType) {
  for (const DType dtype : every_type()) {
    const int lanes = 128 / bits_of(dtype);
    const Func func = parse_func(fmt::format(R"(
      func mirror<block in 0..0, thread in 0..31>(x: {0}[{2}]) -> (y: {0}[{2}]) {{
        allocate in_order: {0}[{1}] {{
          allocate mirrored: {0}[{1}] {{
            in_order[ramp(0, 1, {1})] = x[ramp(thread * {1}, 1, {1})]
            for i in {1} {{ mirrored[i] = in_order[{1} - 1 - i] }}
            y[ramp(thread * {1}, 1, {1})] = mirrored[ramp(0, 1, {1})]
          }}
        }}
      }})",
                                             name_of(dtype), lanes, 32 * lanes));
    const auto element = [](int64_t i) { return i % 5; };
    const Array expected = array_of(dtype, 32 * lanes, [&](int64_t i) { return element(i ^ (lanes - 1)); });
    SCOPED_TRACE(name_of(dtype));
    EXPECT_EQ(difference(run(func, {array_of(dtype, 32 * lanes, element)}), {expected}), "");
    EXPECT_EQ(count_matches(library.assembly, R"(ld\.global|global_load)"), 1);
    EXPECT_EQ(count_matches(library.assembly, R"(st\.global|global_store)"), 1);
    EXPECT_EQ(count_matches(library.assembly, R"(\.local|scratch_(load|store))"), 0);
  }
}

TEST_P(OnGpu, NeighbouringLoadsAreNotWidenedPastTheEnd) {
  const Func func = parse_func(R"(
    func total<block in 0..0, thread in 0..0>(x: f32[3]) -> (y: f32[1]) {
      y[0] = x[0] + x[1] + x[2]
    })");
  EXPECT_EQ(read_float(run(func, {array_of(DType::f32, 3, std::identity())})[0], 0), 3);
}

TEST_P(OnGpu, RepeatedLoadsAndCallsAreMergedAcrossBarriers) {
  const GpuLibrary compiled = compile(R"(
    func phases<block in 0..3, thread in 0..127>(x: f32[2048]) -> (y: f32[512], z: f32[512]) {
      allocate row: f32[4] {
        row[ramp(0, 1, 4)] = x[ramp(block * 512 + thread * 4, 1, 4)]
        y[block * 128 + thread] = shuffle_xor(erf(row[0] + row[1] + row[2] + row[3]), 1)
      }
      barrier
      allocate row: f32[4] {
        row[ramp(0, 1, 4)] = x[ramp(block * 512 + thread * 4, 1, 4)]
        z[block * 128 + thread] = erf(row[0] + row[1] + row[2] + row[3]) * row[3]
      }
    })",
                                      GetParam());
  EXPECT_EQ(count_matches(compiled.assembly, R"(ld\.global|global_load)"), 1);
  EXPECT_EQ(count_matches(compiled.portable, R"(ld\.global|= load )"), 1);
  EXPECT_EQ(count_matches(compiled.assembly, R"(ex2\.approx|v_exp_f32)"), 1);
}

TEST_P(OnGpu, NamesMayBeAnythingThatAModelCallsItsTensors) {
  const Var thread = make_dim("int", {0, 0});
  Func func{
      .name = "named", .dims = {make_dim("block", {0, 0}), thread}, .inputs = {{"expf", DType::f32, {1}}}};
  for (const char* name :
       {"float", "threadIdx", "bad_index", "__shared__", "0/a:b", "NULL", "maximum", "é", ""}) {
    const Buffer y = func.outputs.emplace_back(name, DType::f32, Shape{1});
    func.body.emplace_back(Store{{{y(thread), max(apply(Op::exp, {func.inputs[0](thread)}), 0.5)}}});
  }
  for (const Array& y : run(func, {zeros(DType::f32, 1)})) EXPECT_EQ(read_float(y, 0), 1);
}

TEST_P(OnGpu, AModuleWithoutKernelsIsStillAnElfFile) {
  EXPECT_THAT(compile_for_gpu({}, target).binary, testing::StartsWith("\177ELF"));
}

INSTANTIATE_TEST_SUITE_P(Gpu, OnGpu,
                         testing::Values("cuda:sm_90", "nvptx:sm_90", "rocm:gfx942", "rocm:gfx1100"),
                         [](const auto& info) {
                           return std::regex_replace(info.param, std::regex(":"), "_");
                         });

constexpr const char* uses_everything = R"(
  func everything<block in 0..3, thread in 0..127>(x: bf16[512]) -> (y: bf16[512], sum: f32[1]) {
    allocate s: f32[128] shared at 0 {
      s[thread] = shuffle_xor(exp(f32(x[block * 128 + thread])), 1)
      barrier
      y[block * 128 + thread] = bf16(s[127 - thread])
      atomic_add sum[0], s[0]
    }
  })";

TEST(Gpu, OtherArchitecturesCompile) {
  for (const char* target :
       {"cuda:sm_75", "cuda:sm_80", "nvptx:sm_75", "nvptx:sm_80", "nvptx:sm_100", "nvptx:sm_120",
        "rocm:gfx900", "rocm:gfx90a", "rocm:gfx950", "rocm:gfx1030", "rocm:gfx1201"}) {
    const GpuLibrary library = compile(uses_everything, target);
    EXPECT_THAT(library.binary, testing::StartsWith("\177ELF")) << target;
    EXPECT_THAT(library.assembly, HasSubstr(parse_target(target).cpu));
  }
}

TEST(Gpu, CodeObjectsHaveVersion5AndTheTargetsWavefront) {
  constexpr size_t abi_version_byte = 8;
  constexpr char version_5 = 3;
  for (const char* target : {"rocm:gfx942", "rocm:gfx1100"}) {
    const GpuLibrary library = compile(uses_everything, target);
    EXPECT_EQ(library.binary[abi_version_byte], version_5);
    EXPECT_THAT(library.binary, HasSubstr("everything.kd"));
    EXPECT_THAT(library.assembly,
                HasSubstr(fmt::format(".wavefront_size: {}", parse_target(target).warp_size)));
    EXPECT_THAT(library.portable, Not(HasSubstr("@__ocml")));
  }
}

TEST(Gpu, CudaSourceNamesWhatItSharesAndAddsNothingElse) {
  const GpuLibrary library = compile(R"(
    func square<block in 0..3, thread in 0..127>(x: f32[500]) -> (y: f32[500]) {
      if block * 128 + thread < 500 {
        y[block * 128 + thread] = (x[block * 128 + thread] + 1.0) * x[block * 128 + thread]
      }
    })",
                                     "cuda:sm_80");
  EXPECT_EQ(library.source, R"(struct BadIndex {
  unsigned is_set;
  long long index, extent;
};

extern "C" __global__ void __launch_bounds__(128, 1) square(
    const float* __restrict__ x,
    float* __restrict__ y,
    BadIndex* __restrict__ bad_index) {
  const int block = blockIdx.x;
  __builtin_assume(block >= 0 && block < 4);
  const int thread = threadIdx.x;
  __builtin_assume(thread >= 0 && thread < 128);
  const int index = block * 128 + thread;
  if (index < 500) {
    const float x_value = x[index];
    y[index] = (x_value + 1.0f) * x_value;
  }
}
)");
}

TEST(Gpu, TargetsDescribeTheirMachines) {
  EXPECT_EQ(parse_target("cuda:sm_80").backend, Backend::cuda);
  EXPECT_EQ(parse_target("nvptx:sm_90").backend, Backend::nvptx);
  EXPECT_EQ(parse_target("rocm:gfx90a").warp_size, 64);
  EXPECT_EQ(parse_target("rocm:gfx1100").warp_size, 32);
  EXPECT_THAT([] { parse_target("cuda:gfx942"); }, FailsWith("use one of sm_70"));
  EXPECT_THAT([] { parse_target("rocm"); }, FailsWith("needs an architecture"));
  EXPECT_THAT([] { parse_target("metal"); }, FailsWith("rocm:gfx942"));
}

class WithoutToolkits : public InTemporaryFolder {
 protected:
  static constexpr std::array variables{"HEDDLE_CUDA_HOME", "HIP_DEVICE_LIB_PATH"};

  void SetUp() override {
    InTemporaryFolder::SetUp();
    libdevice = find_libdevice();
    for (const char* variable : variables) {
      if (const char* value = std::getenv(variable)) saved_[variable] = value;
      setenv(variable, folder.c_str(), 1);
    }
  }

  void TearDown() override {
    for (const char* variable : variables) unsetenv(variable);
    for (const auto& [variable, value] : saved_) setenv(variable.c_str(), value.c_str(), 1);
    InTemporaryFolder::TearDown();
  }

  std::filesystem::path libdevice;

 private:
  std::map<std::string, std::string> saved_;
};

TEST_F(WithoutToolkits, ErrorsSayWhatToInstall) {
  EXPECT_THAT([] { compile(uses_everything, "cuda:sm_80"); }, FailsWith("pip install nvidia-cuda-nvrtc"));
  EXPECT_THAT([] { compile(uses_everything, "nvptx:sm_80"); }, FailsWith("install the CUDA Toolkit"));
  EXPECT_THAT([] { compile(uses_everything, "rocm:gfx942"); }, FailsWith("rocm-device-libs"));
  write_file(folder / "ocml.bc", "not bitcode");
  EXPECT_THAT([] { compile(uses_everything, "rocm:gfx942"); }, FailsWith("cannot read"));
}

TEST_F(WithoutToolkits, PtxIsLeftForTheDriverToCompile) {
  write_file(folder / "nvvm/libdevice/libdevice.10.bc", read_file(libdevice));
  const GpuLibrary library = compile(uses_everything, "nvptx:sm_80");
  EXPECT_EQ(library.binary, "");
  EXPECT_THAT(library.portable, HasSubstr(".entry everything"));
}

}  // namespace
}  // namespace heddle::codegen
