#include <bit>

#include "codegen/edge_cases.h"
#include "codegen/native.h"
#include "schedule/random_schedule.h"
#include "support/property.h"
#include "support/testing.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::codegen {
namespace {

using namespace tir;
using schedule::Schedule;

/// One output for each formula of the inputs' elements, in vectors of `lanes` with a masked tail.
Func elementwise(const std::vector<Array>& inputs, int lanes,
                 const std::function<Tuple(const Tuple&)>& formulas) {
  const auto tensors =
      map_to_vector(inputs, [](const Array& input) { return Tensor("x", input.dtype(), {input.size()}); });
  const Var i = make_var("i");
  const auto outputs = map_to_vector(
      formulas(map_to_vector(tensors, [&](const Tensor& x) { return x(i); })), [&](const Expr& formula) {
        return compute("y", tensors[0].shape(),
                       [&](const Indices& at) { return substitute(formula, {{i, at[0]}}); });
      });
  Schedule s(make_func("elementwise", tensors, outputs));
  for (const Buffer& output : std::vector(s.func().outputs))
    s.vectorize(s.split(s.loops(output.name())[0], lanes)[1]);
  return s.func();
}

Tuple exact_operations(const Tuple& x) {
  Tuple formulas = every_operation(x);
  // These have their own stated error.
  std::erase_if(formulas, [](const Expr& y) {
    return y->op == Op::exp || y->op == Op::expm1 || y->op == Op::erf || y->op == Op::tanh;
  });
  return formulas;
}

class EveryType : public testing::TestWithParam<int> {};

TEST_P(EveryType, OperationsMatchTheInterpreter) {
  const auto dtype = static_cast<DType>(GetParam());
  const std::vector<Array> inputs = edge_pairs(dtype);
  for (const int lanes : {1, 4}) {
    const Func func = elementwise(inputs, lanes, exact_operations);
    const std::vector<Array> actual = run_native(func, inputs);
    const std::vector<Array> expected = interpret(func, inputs);
    for (size_t i = 0; i < actual.size(); ++i) {
      const Expr formula = blocks_in(func.body)[i]->assignments[0].value;
      // libm's f32 functions are not correctly rounded.
      const double tolerance = formula->op > Op::sqrt && dtype == DType::f32 ? 3e-7 : 0;
      EXPECT_EQ(difference({actual[i]}, {expected[i]}, tolerance), "")
          << to_text(formula) << " on " << lanes << " lanes";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, EveryType, testing::Range(0, static_cast<int>(DType::f64) + 1),
                         [](const auto& info) {
                           return std::string(name_of(static_cast<DType>(info.param)));
                         });

TEST(Cpu, MathFunctionsKeepTheirStatedError) {
  constexpr uint32_t step = 1021;  // Through all the f32 bit patterns.
  const Array x(DType::f32, {UINT32_MAX / step + 2});
  for (uint32_t i = 0; i < x.size(); ++i) x.elements<float>()[i] = std::bit_cast<float>(i * step);
  x.elements<float>()[1] = INFINITY;
  x.elements<float>()[2] = -INFINITY;
  const std::vector<Array> results =
      run_native(elementwise({x}, 8,
                             [](const Tuple& in) {
                               return Tuple{apply(Op::exp, in), apply(Op::erf, in), apply(Op::tanh, in),
                                            apply(Op::expm1, in)};
                             }),
                 {x});

  const auto worst_error = [&](const Array& result, double (*exact)(double)) {
    double worst = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      const double expected = exact(x.elements<float>()[i]);
      const float actual = result.elements<float>()[i];
      if (actual == static_cast<float>(expected) || (std::isnan(actual) && std::isnan(expected))) continue;
      if (std::abs(expected) < 2e-38 && std::abs(actual) < 2e-38) continue;
      const double error = std::abs(actual / expected - 1);
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
  };
  EXPECT_LE(worst_error(results[0], std::exp), 2e-7);
  EXPECT_LE(worst_error(results[1], std::erf), 5e-7);
  EXPECT_LE(worst_error(results[2], std::tanh), 5e-7);
  EXPECT_LE(worst_error(results[3], std::expm1), 6e-7);
  for (const Array& result : {results[1], results[2]}) {
    EXPECT_FALSE(std::ranges::any_of(result.elements<float>(), [](float y) { return std::abs(y) > 1; }));
    EXPECT_THAT(std::vector({result.elements<float>()[1], result.elements<float>()[2]}),
                testing::ElementsAre(1, -1));
  }
}

TEST(Cpu, ABadIndexIsReportedAndNeverFollowed) {
  const Tensor table("table", DType::f32, {5});
  const Tensor ids("ids", DType::i64, {7});
  const Func gather =
      make_func("gather", {table, ids},
                {compute("y", {7}, [&](const Indices& i) { return table(checked_index(ids(i), 5)); })});
  const std::vector<Array> inputs = random_inputs(gather);
  for (const int lanes : {1, 4}) {
    Schedule s(gather);
    s.vectorize(s.split(s.loops("y")[0], lanes)[1]);
    std::ranges::fill(inputs[1].elements<int64_t>(), 4);
    EXPECT_EQ(difference(run_native(s.func(), inputs), interpret(gather, inputs)), "");
    inputs[1].elements<int64_t>()[6] = 5;
    EXPECT_THAT([&] { run_native(s.func(), inputs); }, FailsWith("bad index 5 of 5"));
  }
}

TEST(Cpu, OtherProcessorsGetTheirOwnVectors) {
  const auto assembly = [](const std::string& name) {
    const Target target = parse_target(name);
    const Func func = elementwise({Array(DType::f32, {64})}, target.vector_lanes(DType::f32),
                                  [](const Tuple& x) { return Tuple{x[0] * x[0] + 1}; });
    return compile_for_cpu({schedule::lower(func)}, target).assembly;
  };
  EXPECT_THAT(assembly("cpu:x86-64"), testing::ContainsRegex("mulps.*xmm"));
  EXPECT_THAT(assembly("cpu:x86-64-v3"), testing::ContainsRegex("vfmadd.*ymm"));
  EXPECT_THAT(assembly("cpu:x86-64-v4"), testing::ContainsRegex("vfmadd.*zmm"));
  EXPECT_THAT(assembly("cpu:neoverse-n1"), testing::ContainsRegex("fmla.*4s"));
  EXPECT_THAT([] { parse_target("cpu:pentium9"); }, FailsWith("unknown processor \"pentium9\""));
  for (const char* name : {"cpu:i386", "cpu:pentium4", "cpu:athlon-xp"})
    EXPECT_THAT([&] { parse_target(name); }, FailsWith("is a 32-bit processor"));
  EXPECT_THAT([] { parse_target("tpu"); }, FailsWith("unknown target \"tpu\""));
}

TEST(CpuProperty, RandomSchedulesMatchTheInterpreter) {
  check_property(200, [] {
    const Func func = schedule::random_func();
    Schedule s(func);
    schedule::apply_random_steps(s, pick(10, 30));
    RC_LOG() << to_text(s.func());
    const std::vector<int64_t> dims(func.dims.size(), pick(1, 8));
    const std::vector<Array> inputs = random_inputs(func, dims);
    const auto expected = laid_out(interpret(func, inputs, dims), func.outputs, s);
    RC_ASSERT(difference(run_native(s.func(), laid_out(inputs, func.inputs, s), dims), expected) == "");
  });
}

}  // namespace
}  // namespace heddle::codegen
