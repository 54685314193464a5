#include "codegen/edge_cases.h"
#include "codegen/halide/agreement.h"
#include "support/testing.h"
#include "tir/parser.h"
#include "tir/rewrite.h"

namespace heddle::codegen::halide {
namespace {

using namespace tir;

class EveryType : public testing::TestWithParam<int> {};

TEST_P(EveryType, OperationsMatchTheInterpreter) {
  const auto dtype = static_cast<DType>(GetParam());
  const std::vector<Array> inputs = edge_pairs(dtype);
  const Tensor a("a", dtype, {inputs[0].size()});
  const Tensor b("b", dtype, a.shape());
  const Var i = make_var("i");
  // One stage for all results of a type, since Halide takes its time over each loop nest.
  std::map<DType, Tuple> by_type;
  for (const Expr& formula : every_operation({a(i), b(i)})) by_type[formula->dtype].push_back(formula);
  const auto outputs = map_to_vector(by_type, [&](const auto& entry) {
    const Tuple& formulas = entry.second;
    return compute(std::string(name_of(entry.first)), {std::ssize(formulas), a.shape()[0]},
                   [&](const Indices& at) {
                     Expr chosen = formulas[0];
                     for (int row = 1; row < std::ssize(formulas); ++row)
                       chosen = select(eq(at[0], row), formulas[row], chosen);
                     return substitute(chosen, {{i, at[1]}});
                   });
  });
  expect_agreement(make_func("operations", {a, b}, outputs), inputs);
}

INSTANTIATE_TEST_SUITE_P(Halide, EveryType, testing::Range(0, static_cast<int>(DType::f64) + 1),
                         [](const auto& info) {
                           return std::string(name_of(static_cast<DType>(info.param)));
                         });

Func product(const Expr& rows, const Expr& terms) {
  const Tensor a("a", DType::f32, {rows, terms});
  const Tensor b("b", DType::f32, {terms, 37});
  const Axis k = make_axis("k", terms);
  const Tensor c = reduce("c", {rows, 37}, {k}, sum_of(DType::f32),
                          [&](const Indices& i) { return a(i[0], k.var) * b(k.var, i[1]); });
  return make_func("product", {a, b}, {c});
}

TEST(Halide, ExtentsMayBeSymbolicOrZero) {
  const Func func = product(make_dim("m"), make_dim("n", {0, 9}));
  for (const std::vector<int64_t>& dims : {std::vector<int64_t>{5, 7}, {2, 0}})
    expect_agreement(func, random_inputs(func, dims), dims);
  EXPECT_THAT([&] { run(func, random_inputs(func, {1, 10}), {1, 10}); },
              FailsWith("n is 10 but must be from 0 to 9"));
  EXPECT_THAT([&] { run(func, random_inputs(func, {1, 3}), {1, 4}); }, FailsWith("Input buffer a"));
}

TEST(Halide, ASumOfConstantsCountsItsTerms) {
  const Tensor x("x", DType::i32, {});
  const Tensor y =
      reduce("y", {}, {make_axis("k", 7)}, sum_of(DType::i32), [&](const Indices&) { return x(); });
  const Array three(DType::i32, {});
  three.elements<int32_t>()[0] = 3;
  EXPECT_EQ(run(make_func("count", {x}, {y}), {three})[0].elements<int32_t>()[0], 21);
}

TEST(Halide, ThePartsOfATupleAreUpdatedTogether) {
  const Tensor x("x", DType::f32, {3, 6, 2});
  const Axis k = make_axis("k", 6);
  const Combiner complex_product = make_combiner(
      {float_constant(DType::f32, 1), float_constant(DType::f32, 0)}, [](const Tuple& a, const Tuple& b) {
        return Tuple{a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
      });
  const Func func =
      make_func("product", {x}, reduce_tuple("y", {3}, {k}, complex_product, [&](const Indices& i) {
                  return Tuple{x(i[0], k.var, 0), x(i[0], k.var, 1)};
                }));
  expect_agreement(func, random_inputs(func));
}

TEST(Halide, IndexMathMayPass32Bits) {
  const Tensor x("x", DType::f32, {7});
  const Tensor y = compute("y", {9}, [&](const Indices& i) { return x(floor_mod(i[0] * 1'000'000'007, 7)); });
  const Func func = make_func("wide", {x}, {y});
  expect_agreement(func, random_inputs(func));
}

TEST(Halide, ABadIndexFailsTheRunUnlessAGuardSkipsIt) {
  const Tensor x("x", DType::f32, {3});
  const Tensor places("places", DType::i64, {20});
  const auto gather = [&](bool is_guarded) {
    return make_func("gather", {x, places}, {compute("y", {20}, [&](const Indices& i) {
                       const Expr element = x(checked_index(places(i), 3));
                       return is_guarded ? if_then_else(0 <= places(i) && places(i) < 3, element, 9)
                                         : element;
                     })});
  };
  const std::vector<Array> inputs = random_inputs(gather(true));
  expect_agreement(gather(true), inputs);
  EXPECT_THAT([&] { run(gather(false), inputs); }, FailsWith("is out of range for an axis of size 3"));
}

TEST(Halide, ItsBoundsInferenceCatchesAStrayRead) {
  const Tensor x("x", DType::f32, {4});
  const Func func =
      make_func("shift", {x}, {compute("y", {4}, [&](const Indices& i) { return x(i[0] + 1); })});
  EXPECT_THAT([&] { run(func, random_inputs(func)); }, FailsWith("accessed at 4"));
}

TEST(Halide, BuffersMayBeStoredInAnyOrder) {
  const Func func = product(3, 5);
  const std::vector<Array> inputs = random_inputs(func);
  const auto transposed = [](const Array& array) {
    const Tensor x("x", array.dtype(), to_shape(array.shape()));
    const Tensor y =
        compute("y", {x.shape()[1], x.shape()[0]}, [&](const Indices& i) { return x(i[1], i[0]); });
    return interpret(make_func("transpose", {x}, {y}), {array})[0];
  };
  const Options options{.orders = {{"", {1, 0}}, {"a", {0, 1}}}};
  EXPECT_EQ(difference(run(func, {inputs[0], transposed(inputs[1])}, {}, options),
                       {transposed(interpret(func, inputs)[0])}),
            "");
  EXPECT_THAT([&] { run(func, inputs, {}, {.orders = {{"a", {0, 0}}}}); },
              FailsWith("[0, 0] is not an order of the 2 axes of a"));
  EXPECT_THAT([&] { run(func, inputs, {}, {.orders = {{"z", {0}}}}); }, FailsWith("product has no buffer z"));
}

using HalideFiles = InTemporaryFolder;

TEST_F(HalideFiles, AnAutoschedulerKeepsTheMeaning) {
  const Func func = product(33, 19);
  const Options options{.fast_math = true, .autoscheduler = "Mullapudi2016", .threads = 2};
  expect_agreement(func, random_inputs(func), {}, 0, options);
  EXPECT_THAT(compile(func, "multiply", folder / "kernel.o", options), testing::HasSubstr("vectorize"));
  EXPECT_THAT(read_file(folder / "kernel.o"), testing::StartsWith("\177ELF"));
  EXPECT_THAT(read_file(folder / "kernel.h"), testing::HasSubstr("int multiply("));
  EXPECT_THAT([&] { compile(func, "f", folder / "missing" / "kernel.o"); }, FailsWith("cannot write"));
}

TEST_F(HalideFiles, RefusalsSayWhy) {
  const auto compiling = [&](const Func& func, const Options& options = {}) {
    return [=, this] { compile(func, "f", folder / "f.o", options); };
  };
  EXPECT_THAT(compiling(parse_func("func f() -> (y: f32[2]) {\n y[0] = 1.0\n y[1] = y[0]\n}")),
              FailsWith("f is not a compute definition"));
  Func decomposed = product(2, 3);
  blocks_in(decomposed.body)[0]->initializes = false;
  EXPECT_THAT(compiling(decomposed), FailsWith("export the function before it is scheduled"));
  EXPECT_THAT(compiling(product(int64_t{1} << 32, 1)), FailsWith("Halide's extents have 32 bits"));
  EXPECT_THAT(compiling(product(2, 3), {.autoscheduler = "best"}), FailsWith("there are Adams2019, Li2018"));
  EXPECT_THAT(compiling(product(make_dim("m"), 3), {.autoscheduler = "Adams2019"}),
              FailsWith("needs a typical size for m"));
}

}  // namespace
}  // namespace heddle::codegen::halide
