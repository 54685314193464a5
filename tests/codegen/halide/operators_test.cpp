// Operators of every family, compiled by Halide. It shares no code with Heddle's interpreter or back ends, so
// a definition that leans on a quirk of theirs, or reads outside an operand, fails here.
#include "codegen/halide/agreement.h"
#include "topi/attention.h"
#include "topi/convolution.h"
#include "topi/creation.h"
#include "topi/einsum.h"
#include "topi/elementwise.h"
#include "topi/fourier.h"
#include "topi/functions.h"
#include "topi/gather.h"
#include "topi/gguf.h"
#include "topi/loss.h"
#include "topi/matmul.h"
#include "topi/movement.h"
#include "topi/ngrams.h"
#include "topi/normalization.h"
#include "topi/packing.h"
#include "topi/pooling.h"
#include "topi/quantization.h"
#include "topi/random.h"
#include "topi/reduction.h"
#include "topi/resize.h"
#include "topi/sampling.h"
#include "topi/scan.h"
#include "topi/scatter.h"
#include "topi/sort.h"

namespace heddle::topi {
namespace {

/// Keeps all the steps of an operator in one definition, apart from procedures, whose results become inputs.
class InHalide : public testing::Test, public Emitter {
 public:
  Tensor emit(const std::string& /*op*/, const Tensor& tensor) override { return tensor; }
  std::vector<Tensor> emit(const tir::Func& procedure, const std::vector<Tensor>& inputs) override {
    const std::vector<Array> operands = interpret(make_func("operands", inputs_, inputs), arrays_);
    return map_to_vector(interpret(procedure, operands), [&](const Array& array) {
      arrays_.push_back(array);
      return inputs_.emplace_back("result", array.dtype(), tir::to_shape(array.shape()));
    });
  }
  Expr measure(const Tensor& /*count*/, const Expr& /*most*/) override { fail("nothing here measures"); }
  void require(const Expr& condition, const std::string& message) override {
    if (condition.as_int() == 0) throw Error(message);
  }

 protected:
  /// Floats lie between -2 and 2, and integers from `least` to `most`.
  Tensor given(const Ints& shape, DType dtype = DType::f32, int64_t least = 0, int64_t most = 1) {
    const Array& array = arrays_.emplace_back(dtype, shape);
    for (int64_t i = 0; i < array.size(); ++i) {
      tir::write_scalar(array, i,
                        {std::uniform_int_distribution(least, most)(random_),
                         std::uniform_real_distribution(-2.0, 2.0)(random_)});
    }
    return inputs_.emplace_back("x", dtype, tir::to_shape(shape));
  }

  void check(const std::vector<Tensor>& results) {
    codegen::halide::expect_agreement(make_func("operators", inputs_, results), arrays_, {}, 1e-5);
  }

  const Window window{{.size = 3, .stride = 2, .pad_begin = 1, .pad_end = 2},
                      {.size = 2, .dilation = 2, .pad_begin = 1}};

 private:
  std::mt19937 random_{7};
  std::vector<Tensor> inputs_;
  std::vector<Array> arrays_;
};

TEST_F(InHalide, Elementwise) {
  const Tensor x = given({3, 5});
  const Tensor row = given({5});
  check({where(given({3, 1}, DType::boolean), x, row), clip(x, given({}), given({})),
         map("floored_remainder", x, row, floored_remainder), map("power", abs(x), row, power),
         map_float(
             "activations", x,
             [](const Expr& v) { return gelu(v) + gelu_tanh(v) + mish(v) + hard_swish(v) + elu(v, 0.5); }),
         map_float("sigmoid", given({7}, DType::f16), sigmoid)});
}

TEST_F(InHalide, Products) {
  check({matmul(given({2, 1, 3, 5}), given({3, 5, 4})),
         matmul(given({5}, DType::bf16), given({5, 2}, DType::bf16)),
         gemm(given({5, 3}), given({4, 5}), given({4}), {true, true, 0.5, 2}),
         grouped_matmul(given({3, 4}), given({5, 4, 2}), given({3, 2}, DType::i64, 0, 4), given({5, 2})),
         einsum("bii,bij->j", {given({2, 3, 3}), given({2, 3, 4})})});
}

TEST_F(InHalide, Convolutions) {
  const Tensor x = given({2, 4, 7, 6});
  check({conv(x, given({3, 4, 3, 2}), given({3}), window, 1), conv(x, given({6, 2, 3, 2}), {}, window, 2),
         conv(x, given({4, 1, 3, 2}), {}, window, 4),
         conv_transpose(x, conv_transpose_weights(given({4, 3, 3, 2}), window, 2), given({6}), window, 2)});
}

TEST_F(InHalide, Pooling) {
  const Tensor x = given({2, 3, 7, 6});
  check({max_pool(x, window, Rounding::ceil),
         max_pool_positions(x, window, Rounding::floor, StorageOrder::column_major),
         average_pool(x, window, Rounding::ceil, Divisor::without_padding),
         lp_pool(x, window, Rounding::floor, 3)});
}

TEST_F(InHalide, Reductions) {
  const Tensor x = given({3, 4, 5});
  const Tensor ties = given({4, 9}, DType::i8, -1, 1);
  check({mean(x, {0, 2}, Dims::keep), product(x, {1}, Dims::drop), log_sum_exp(x, {-1}, Dims::drop),
         sum(given({3, 0}), {1}, Dims::drop), arg_extreme(x, 1, Dims::drop, Extreme::greatest, Tie::first),
         arg_extreme(ties, 1, Dims::keep, Extreme::least, Tie::last)});
}

TEST_F(InHalide, NormsAndLosses) {
  const Tensor x = given({2, 6, 5});
  check({softmax(x, {1}), layer_norm(x, given({5}), given({5}), 2, 1e-5).result,
         group_norm(x, given({6}), given({6}), 3, 1e-5),
         local_response_norm(x, {.size = 3, .alpha = 0.1, .beta = 0.7}),
         negative_log_likelihood(log_softmax(x, {1}), given({2, 5}, DType::i64, 0, 6), abs(given({6})), 6,
                                 LossReduction::mean)});
}

TEST_F(InHalide, Movement) {
  const Tensor x = given({2, 8, 3, 5});
  check({reshape(transpose(x, {3, 1, 0, 2}), {6, 40}), slice(x, {{1, -2, 0, -3}, {3, 1, 99}}),
         concat({x, given({2, 0, 3, 5}), given({2, 1, 3, 5})}, 1), tile(given({2, 3}), {2, 3}),
         pad_with_border(given({3, 4}), {{4, 1}, {2, 7}}, Border::reflect),
         depth_to_space(x, 2, BlockOrder::block_major)});
}

TEST_F(InHalide, GathersAndScatters) {
  const Tensor x = given({4, 5, 3});
  check({gather(x, given({2, 3}, DType::i32, -5, 4), 1),
         gather_elements(x, given({2, 5, 3}, DType::i64, -4, 3), 0),
         gather_nd(x, given({4, 6, 2}, DType::i64, -3, 2), 1),
         reverse_sequences(x, given({4}, DType::i64, 1, 5), 0, 1),
         overwrite(x, given({4, 2, 3}), given({4}, DType::i64, 0, 4), 1, Overrun::wraps),
         scatter_elements(*this, x, given({4, 2, 3}, DType::i64, 0, 4), given({4, 2, 3}), 1, Merge::replace),
         top_positions(*this, x, 1, 2, Extreme::greatest)});
}

TEST_F(InHalide, CreationAndRandomDraws) {
  check({arange(1.5, 0.25, 7), triangle(given({2, 4, 5}), Triangle::lower, -1),
         one_hot(given({3, 2}, DType::i64, -6, 6), 5, given({2}), 1), to_normal(hashed_draws({5, 2}, 42))});
}

TEST_F(InHalide, Attention) {
  const Tensor queries = rotary_embedding(split_heads(given({2, 3, 12}), 2), given({2, 3, 2}),
                                          given({2, 3, 2}), Pairing::halves);
  const Tensor scores =
      mask_scores(matmul(queries, given({2, 2, 6, 5})),
                  {.given = given({3, 4}, DType::boolean), .first_query = 1, .reach_ahead = 0});
  check({join_heads(matmul(masked_softmax(scores, {-1}), given({2, 2, 5, 4})))});
}

TEST_F(InHalide, ResizingAndSampling) {
  const Tensor x = given({1, 2, 5, 4});
  const ResizeAxis rows{.axis = 2, .from = 5, .to = 8};
  const Filter cubic{.cubic = -0.75};
  check({nearest_positions(rows, Nearest::round_half_down),
         interpolate(x, 2, filter_positions(rows, cubic), filter_weights(rows, cubic, DType::f32)),
         grid_sample(x, affine_grid(given({1, 2, 3}), {3, 3}, false), {.filter = Filter()})});
}

TEST_F(InHalide, QuantizationAndPacking) {
  const Tensor codes = given({3, 10}, DType::u8, 0, 2);
  const Packing ternary{.radix = 3, .group_size = 5};
  check({quantize_steps(scaled(given({4, 5}), 100), given({}, DType::i8, -9, 9), DType::i8),
         dequantize(given({4, 5}, DType::u8, 0, 255), given({5}), given({5}, DType::u8, 0, 255), DType::f32),
         unpack(*this, pack(codes, 1, ternary, DType::u8), 1, ternary, 10),
         decode_blocks(given({36}, DType::u8, 0, 120), "gguf:q4_0", {2, 32})});
}

TEST_F(InHalide, ScansSignalsAndText) {
  check({cumulative_sum(*this, given({2, 70}), 1, {.exclusive = true, .reverse = true}),
         fourier_transform(*this, given({2, 12, 2}), 1, {.length = 12}),
         cosine_window(DType::f32, 9, 8, {0.5, -0.5}),
         count_ngrams(given({2, 9}, DType::i64), given({3, 2}, DType::i64), 1)});
}

TEST_F(InHalide, SymbolicExtents) {
  const Expr rows = tir::make_dim("rows", {3, 64});
  const Tensor x("x", DType::f32, {tir::make_dim("batch", {1, 8}), 2, rows, 6});
  const Tensor weights("w", DType::f32, {3, 2, 3, 2});
  const tir::Func func =
      tir::make_func("f", {x, weights}, {softmax(flatten(conv(x, weights, {}, window, 1), 1), {1})});
  codegen::halide::expect_agreement(func, random_inputs(func, {2, 9}, true), {2, 9}, 1e-5);
}

}  // namespace
}  // namespace heddle::topi
