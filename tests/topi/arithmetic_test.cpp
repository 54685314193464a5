#include "topi/attention.h"
#include "topi/einsum.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/matmul.h"
#include "topi/normalization.h"
#include "topi/quantization.h"
#include "topi/reduction.h"
#include "topi/scan.h"
#include "topi/tensors.h"

namespace heddle::topi {
namespace {

using testing::HasSubstr;
using Arithmetic = DefinitionTest;

TEST_F(Arithmetic, BroadcastsBothOperands) {
  const Tensor result = given({2, 1}, {10, 20}) + given({3}, {1, 2, 3});
  EXPECT_EQ(sizes_of(result), (Ints{2, 3}));
  EXPECT_THAT(run(result), Near({11, 12, 13, 21, 22, 23}));
}

TEST_F(Arithmetic, NamesOperandsThatDoNotFit) {
  const Tensor a = counting({2, 3});
  const Tensor b = counting({5, 7});
  EXPECT_THAT([&] { a + b; }, FailsWith(R"(shapes do not broadcast: "a" is f64[2, 3] and "b" is f64[5, 7])"));
  EXPECT_THAT([&] { matmul(a, b); }, FailsWith(R"(inner dimensions differ: "a" is f64[2, 3] and "b" is)"));
  EXPECT_THAT([&] { a + counting({3}, DType::i32); }, FailsWith("element types differ"));
  EXPECT_THAT([&] { sum(a, {2}, Dims::drop); }, FailsWith(R"(axis 2 is out of range: "a" is f64[2, 3])"));
  EXPECT_THAT([&] { sum(a, {1, -1}, Dims::drop); }, FailsWith("name an axis twice"));
}

TEST_F(Arithmetic, ActivationsMatchTheirTextbookFormulas) {
  const Numbers points = {-40, -3, -0.5, 0, 0.25, 2, 40};
  const Tensor x = given({7}, points);
  const auto check = [&](Expr (*function)(const Expr&), double (*formula)(double)) {
    EXPECT_THAT(run(map("f", x, function)), Near(map_to_vector(points, formula)));
  };
  check(softplus, [](double v) { return std::log(1 + std::exp(v)); });
  check(mish, [](double v) { return v * std::tanh(std::log(1 + std::exp(v))); });
  check(gelu, [](double v) { return v * std::erfc(-v / std::sqrt(2.0)) / 2; });
  check(gelu_tanh,
        [](double v) { return v * (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2; });
}

TEST_F(Arithmetic, SmallConstantPowersAreMultipliedOut) {
  const Expr x = tir::make_var("x", DType::f32);
  EXPECT_EQ(power(x, 3), x * x * x);
  EXPECT_EQ(power(x, 0.5)->op, tir::Op::sqrt);
  for (const double base : {4.0, -0.0, -double{INFINITY}}) {
    for (const double exponent : {0.5, -0.5}) {
      EXPECT_EQ(power(tir::float_constant(DType::f32, base), exponent),
                tir::float_constant(DType::f32, std::pow(base, exponent)));
    }
  }
  EXPECT_EQ(power(x, 2.5)->op, tir::Op::pow);
}

TEST_F(Arithmetic, RemaindersTakeTheSignOfTheDivisor) {
  const Tensor result =
      map("mod", given({4}, {7.5, 7.5, -7.5, -6}), given({4}, {3, -3, 3, 3}), floored_remainder);
  EXPECT_THAT(run(result), Near({1.5, -1.5, 1.5, 0}));
}

TEST_F(Arithmetic, ReducesAnyAxes) {
  const Tensor x = counting({2, 3, 2});
  EXPECT_THAT(run(sum(x, {-1, 0}, Dims::drop)), Near({14, 22, 30}));
  EXPECT_EQ(sizes_of(sum(x, {-1, 0}, Dims::keep)), (Ints{1, 3, 1}));
  EXPECT_THAT(run(mean(x, {1}, Dims::drop)), Near({2, 3, 8, 9}));
  EXPECT_THAT(run(max(counting({2, 0}), {1}, Dims::drop)), Near({-INFINITY, -INFINITY}));
}

TEST_F(Arithmetic, HalvesAccumulateInSinglePrecision) {
  const Tensor total = sum(given({3}, {2048, 1, 1}, DType::f16), {0}, Dims::drop);
  EXPECT_EQ(total.dtype(), DType::f16);
  EXPECT_THAT(run(total), Near({2050}));
}

TEST_F(Arithmetic, ArgmaxBreaksTiesAndPrefersNan) {
  const Tensor x = given({2, 4}, {1, 5, 5, 0, 9, NAN, 9, NAN});
  EXPECT_THAT(run(arg_extreme(x, 1, Dims::drop, Extreme::greatest, Tie::first)), Near({1, 1}));
  EXPECT_THAT(run(arg_extreme(x, 1, Dims::drop, Extreme::greatest, Tie::last)), Near({2, 3}));
  EXPECT_THAT(run(arg_extreme(x, 1, Dims::drop, Extreme::least, Tie::first)), Near({3, 1}));
}

TEST_F(Arithmetic, ARunningSumIgnoresWhatComesLater) {
  const Tensor x = given({4}, {1, 2, 3, NAN});
  EXPECT_THAT(run(cumulative_sum(*this, x, 0, {.exclusive = true})), Near({0, 1, 3, 6}));
}

TEST_F(Arithmetic, MatmulBroadcastsBatches) {
  const Tensor a = scrambled({2, 1, 3, 5});
  const Tensor b = scrambled({4, 5, 7});
  const Numbers expected = map_to_vector(indices_of({2, 4, 3, 7}), [&](const Ints& i) {
    double total = 0;
    for (int64_t k = 0; k < 5; ++k) total += at(a, {i[0], 0, i[2], k}) * at(b, {i[1], k, i[3]});
    return total;
  });
  EXPECT_THAT(run(matmul(a, b)), Near(expected));
  EXPECT_THAT(run(einsum("...ij,...jk", {a, b})), Near(expected));
  // The schedule rules look for this form.
  EXPECT_THAT(text_of(matmul(a, b)), HasSubstr("<- _a_[vi0, 0, vi2, vk] * _b_[vi1, vk, vi3]\n"));
}

TEST_F(Arithmetic, GemmTransposesAndScales) {
  const Tensor a = scrambled({5, 3});
  const Tensor b = scrambled({7, 5});
  const Tensor c = scrambled({3, 1});
  const Numbers expected = map_to_vector(indices_of({3, 7}), [&](const Ints& i) {
    double total = 0;
    for (int64_t k = 0; k < 5; ++k) total += at(a, {k, i[0]}) * at(b, {i[1], k});
    return 2 * total - at(c, {i[0], 0});
  });
  EXPECT_THAT(run(gemm(a, b, c, {.transpose_a = true, .transpose_b = true, .alpha = 2, .beta = -1})),
              Near(expected));
}

TEST_F(Arithmetic, EinsumChecksItsEquation) {
  const Tensor x = counting({3, 3});
  EXPECT_THAT(run(einsum("ii", {x})), Near({12}));
  EXPECT_THAT([&] { einsum("ijk", {x}); }, FailsWith(R"(term "ijk" does not fit: "a" is f64[3, 3])"));
  EXPECT_THAT([&] { einsum("ij,jk", {x}); }, FailsWith("one term for each"));
  EXPECT_THAT([&] { einsum("ij->z", {x}); }, FailsWith("one that no operand has"));
  EXPECT_THAT([&] { einsum("i..j", {x}); }, FailsWith("is not a term"));
}

TEST_F(Arithmetic, SoftmaxSurvivesLargeAndMaskedRows) {
  const Tensor x = given({2, 2}, {1000, 1000 + std::log(3.0), -INFINITY, -INFINITY});
  EXPECT_THAT(run(softmax(x, {1})), Near({0.25, 0.75, NAN, NAN}));
  EXPECT_THAT(run(masked_softmax(x, {1})), Near({0.25, 0.75, 0, 0}));
}

TEST_F(Arithmetic, LogSoftmaxKeepsProbabilitiesNearOne) {
  EXPECT_DOUBLE_EQ(run(log_softmax(given({2}, {0, -50}), {0}))[0], -std::exp(-50.0));
}

TEST_F(Arithmetic, LayerNormDoesNotCancelAtALargeMean) {
  const Tensor x = given({4}, {40000, 40001, 40002, 40003}, DType::f32);
  const Tensor result = layer_norm(x, given({}, {1}, DType::f32), std::nullopt, -1, 0).result;
  EXPECT_THAT(run(result), testing::Pointwise(testing::DoubleNear(1e-6),
                                              Numbers{-1.3416408, -0.4472136, 0.4472136, 1.3416408}));
}

TEST_F(Arithmetic, CausalMasksAlignWithTheLastKeys) {
  const Tensor masked = mask_scores(counting({1, 1, 2, 3}), {.first_query = 1, .reach_ahead = 0});
  EXPECT_THAT(run(masked), Near({0, 1, -INFINITY, 3, 4, 5}));
}

TEST_F(Arithmetic, QuantizingRoundsToEvenAndSaturates) {
  const Tensor steps = given({5}, {0.5, 1.5, 2.5, -300, 300}, DType::f32);
  EXPECT_THAT(run(quantize_steps(steps, given({}, {1}, DType::i8), DType::i8)), Near({1, 3, 3, -128, 127}));
}

}  // namespace
}  // namespace heddle::topi
