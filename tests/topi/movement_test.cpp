#include "topi/movement.h"

#include "topi/creation.h"
#include "topi/gather.h"
#include "topi/scatter.h"
#include "topi/tensors.h"

namespace heddle::topi {
namespace {

using testing::HasSubstr;

class Movement : public DefinitionTest {
 protected:
  Tensor integers(const Ints& shape, const Numbers& elements) { return given(shape, elements, DType::i64); }
};

TEST_F(Movement, ReshapeKeepsTheOrderOfElements) {
  const std::vector<Ints> shapes = {{60}, {3, 20}, {4, 1, 15}, {3, 4, 5}, {1, 2, 6, 5, 1}, {5, 3, 2, 2}};
  for (const Ints& from : shapes) {
    const Tensor x = counting(from);
    for (const Ints& to : shapes) EXPECT_EQ(run(reshape(x, tir::to_shape(to))), run(x));
  }
  EXPECT_THAT([&] { reshape(counting({2, 3}), {7}); },
              FailsWith(R"(cannot reshape to [7]: "g" is f64[2, 3])"));
}

TEST_F(Movement, ReshapeLeavesUntouchedSymbolicAxesPlain) {
  const Expr batch = tir::make_dim("batch");
  const Expr tokens = tir::make_dim("tokens");
  const Tensor x("x", DType::f32, {batch, tokens, 12});
  EXPECT_THAT(to_text(tir::make_func("f", {x}, {reshape(x, {batch, 1, tokens, 3, 4})})),
              HasSubstr("= x[vi0, vi2, vi3 * 4 + vi4]"));
}

TEST_F(Movement, TransposesByThePermutationAndNotItsInverse) {
  const Tensor result = transpose(counting({2, 1, 3}), {2, 0, 1});
  EXPECT_EQ(sizes_of(result), (Ints{3, 2, 1}));
  EXPECT_THAT(run(result), Near({0, 3, 1, 4, 2, 5}));
  EXPECT_THAT([&] { transpose(result, {0, 0, 1}); }, FailsWith("not a permutation"));
}

TEST_F(Movement, SlicesClampTheirBounds) {
  const Tensor x = counting({7});
  EXPECT_THAT(run(slice(x, {{0, -5, INT64_MAX, 2}})), Near({2, 4, 6}));
  EXPECT_THAT(run(slice(x, {{0, INT64_MAX, INT64_MIN, -3}})), Near({6, 3, 0}));
  EXPECT_THAT(run(slice(x, {{0, 1, 5, INT64_MAX}})), Near({1}));
  EXPECT_EQ(sizes_of(slice(x, {{0, 0, 5, -1}})), Ints{0});
  EXPECT_EQ(sizes_of(slice(counting({0}), {{0, -1, INT64_MIN, -1}})), Ints{0});
}

TEST_F(Movement, SlicingToTheEndKeepsASymbolicExtent) {
  const Expr n = tir::make_dim("n");
  EXPECT_EQ(slice(Tensor("x", DType::f32, {n}), {{0, 0, INT64_MAX}}).shape(), Shape{n});
}

TEST_F(Movement, ConcatUndoesSplit) {
  const Tensor x = counting({2, 9});
  EXPECT_EQ(run(concat(split(x, -1, {1, 0, 3, 2, 1, 2}), 1)), run(x));
  EXPECT_THAT([&] { split(x, 1, {4, 4}); }, FailsWith("cannot split axis 1 into [4, 4]"));
  EXPECT_THAT([&] { concat({x, counting({3, 9})}, 1); }, FailsWith("shapes differ outside axis 1"));
}

TEST_F(Movement, PadsAndCrops) {
  const Tensor x = given({3}, {1, 2, 3});
  EXPECT_THAT(run(pad(x, {{2, -1}}, 9.0)), Near({9, 9, 1, 2}));
  EXPECT_THAT(run(pad_with_border(x, {{2, 1}}, Border::edge)), Near({1, 1, 1, 2, 3, 3}));
  EXPECT_THAT(run(pad_with_border(x, {{4, 1}}, Border::reflect)), Near({1, 2, 3, 2, 1, 2, 3, 2}));
  EXPECT_THAT(run(pad_with_border(x, {{-1, 3}}, Border::wrap)), Near({2, 3, 2, 3, 2}));
}

TEST_F(Movement, SpaceToDepthUndoesDepthToSpace) {
  const Tensor x = counting({1, 8, 1, 3});
  for (const BlockOrder order : {BlockOrder::block_major, BlockOrder::channel_major})
    EXPECT_EQ(run(space_to_depth(depth_to_space(x, 2, order), 2, order)), run(x));
}

TEST_F(Movement, GatherWrapsNegativeIndicesAndChecksTheRest) {
  const Tensor x = counting({3, 2});
  EXPECT_THAT(run(gather(x, integers({2}, {0, -1}), 0)), Near({0, 1, 4, 5}));
  for (const double index : {3, -4})
    EXPECT_THAT([&] { run(gather(x, integers({}, {index}), 0)); }, FailsWith("out of range"));
  EXPECT_THAT([&] { gather(counting({0, 2}), integers({}, {0}), 0); }, FailsWith("empty axis"));
}

TEST_F(Movement, TheLastOfSeveralUpdatesWinsUnlessTheyMerge) {
  const Tensor x = given({3}, {10, 20, 30});
  const Tensor indices = integers({3, 1}, {-1, 0, 2});
  const Tensor updates = given({3}, {1, 2, 3});
  EXPECT_THAT(run(scatter_nd(*this, x, indices, updates, Merge::replace)), Near({2, 20, 3}));
  EXPECT_THAT(run(scatter_nd(*this, x, indices, updates, Merge::add)), Near({12, 20, 34}));
  EXPECT_THAT([&] { run(scatter_elements(*this, x, integers({3}, {0, 1, 3}), updates, 0, Merge::replace)); },
              FailsWith("out of range"));
}

TEST_F(Movement, RangesStopBeforeTheirLimit) {
  EXPECT_THAT(run(arange(10, -4, step_count(10, 2, -4))), Near({10, 6}));
  EXPECT_THAT(run(arange(0.0, 0.5, step_count(0.0, 1.1, 0.5))), Near({0, 0.5, 1}));
  EXPECT_EQ(step_count(5, 2, 1).as_int(), 0);
  EXPECT_THAT([] { step_count(0, 1, 0); }, FailsWith("the step is 0"));
}

}  // namespace
}  // namespace heddle::topi
