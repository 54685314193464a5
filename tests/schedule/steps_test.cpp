#include "schedule/lower.h"
#include "schedule/schedule.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/compute.h"
#include "tir/parser.h"
#include "tir/printer.h"

namespace heddle::schedule {
namespace {

using namespace tir;
using testing::HasSubstr;
using testing::Not;

/// out = relu(a @ b), with a ragged 10x6 result.
class Steps : public testing::Test {
 protected:
  static Func dense() {
    const Tensor a("a", DType::f32, {10, 5});
    const Tensor b("b", DType::f32, {5, 6});
    const Axis k = make_axis("k", 5);
    const Tensor c = reduce("c", {10, 6}, {k}, sum_of(DType::f32),
                            [&](const Indices& i) { return a(i[0], k.var) * b(k.var, i[1]); });
    return make_func("dense", {a, b},
                     {compute("out", {10, 6}, [&](const Indices& i) { return max(c(i), 0); })});
  }

  /// The lowered text, once its results are checked.
  std::string lowered() {
    const Func func = lower(s.func());
    const std::vector<Array> inputs = random_inputs(dense());
    EXPECT_EQ(difference(interpret(func, flattened(inputs)), interpret(dense(), inputs)), "");
    return to_text(func);
  }

  Schedule s{dense()};
  Loop i = s.loops("c")[0];
  Loop j = s.loops("c")[1];
  Loop k = s.loops("c")[2];
};

TEST_F(Steps, AFollowerShrinksItsProducerToATile) {
  const auto tiles = s.tile(i, j, 2, 3);
  s.reverse_compute_at("out", tiles[1]);
  EXPECT_THAT(lowered(), HasSubstr("allocate c: f32[6]"));
}

TEST_F(Steps, ACacheHoldsOnlyWhatOneIterationReads) {
  s.reorder({j, i});
  s.compute_at(s.cache_read("c", "b"), j);
  EXPECT_THAT(lowered(), HasSubstr("allocate b_cache: f32[5]"));
}

TEST_F(Steps, PartitionLeavesNoGuardOnWholeTiles) {
  const auto [outer, inner] = s.split(i, 4);
  s.unroll(inner);
  s.partition(outer);
  const std::string text = lowered();
  EXPECT_THAT(text, HasSubstr("if i0o < 2 {"));
  EXPECT_EQ(text.find("if "), text.rfind("if "));
}

TEST_F(Steps, ARaggedVectorIsMasked) {
  s.vectorize(s.split(s.loops("out")[1], 4)[1]);
  EXPECT_THAT(lowered(), HasSubstr("if ramp("));
}

TEST_F(Steps, PaddingRemovesTheTail) {
  EXPECT_THAT(s.pad(k, 4), testing::ElementsAre("a_padded", "b_padded"));
  s.split(k, 4);
  EXPECT_THAT(to_text(s.func()), Not(HasSubstr("where")));
  EXPECT_THAT(lowered(), HasSubstr("allocate a_padded: f32[80]"));
}

TEST_F(Steps, PrefetchWalksTheNextIteration) {
  s.prefetch("a", i, j);
  EXPECT_THAT(lowered(), HasSubstr("prefetch a[i0 * 5 + i1 + 5]"));
}

TEST_F(Steps, PrefetchForCoversWhatABlockWillTouch) {
  s.prefetch_for("c", "a", i);
  EXPECT_THAT(lowered(), HasSubstr("prefetch a[i0 * 5]"));
  EXPECT_THAT([&] { s.prefetch_for("c", "c", i); }, FailsWith("it is not an input or an output"));
  EXPECT_THAT([&] { s.prefetch_for("c", "out", i); }, FailsWith("the block does not touch it"));
}

TEST_F(Steps, RfactorMakesAReductionParallel) {
  EXPECT_THAT([&] { s.parallel(k); },
              FailsWith("cannot parallelize loop k: every iteration writes c[i0, i1]; use rfactor(k) first"));
  s.rfactor(k);
  s.parallel(k);
  EXPECT_THAT(lowered(), HasSubstr("parallel for k"));
}

TEST_F(Steps, RefusalsGiveTheirReasonAndChangeNothing) {
  const Loop other = s.loops("out")[0];
  EXPECT_THAT([&] { s.split({"q"}, 2); }, FailsWith("there is no loop named q; there are: i0, i1, k"));
  EXPECT_THAT([&] { s.split(i, 0); }, FailsWith("0 is not a usable factor"));
  EXPECT_THAT([&] { s.fuse({j, k}); }, FailsWith("block c reduces over only one of i1 and k"));
  EXPECT_THAT([&] { s.fuse({i, k}); }, FailsWith("k is not all that i0 holds"));
  EXPECT_THAT([&] { s.reorder({i, other}); }, FailsWith("is not inside i0"));
  EXPECT_THAT([&] { s.tile(i, other, 2, 2); }, FailsWith("is not inside"));
  EXPECT_THAT([&] { s.vectorize(j); }, FailsWith("reorder it innermost first"));
  EXPECT_THAT([&] { s.compute_inline("c"); }, FailsWith("block c is a reduction"));
  EXPECT_THAT([&] { s.compute_inline("out"); }, FailsWith("out is an output; use cache_write(out) first"));
  EXPECT_THAT([&] { s.reverse_compute_inline("out"); }, FailsWith("block c is a reduction"));
  EXPECT_THAT([&] { s.compute_at("c", i); }, FailsWith("block out reads it outside that loop"));
  EXPECT_THAT([&] { s.reverse_compute_at("out", k); }, FailsWith("c is not finished until loop k ends"));
  EXPECT_THAT([&] { s.cache_read("out", "a"); }, FailsWith("the block does not read it"));
  EXPECT_THAT([&] { s.rfactor(i); }, FailsWith("it is not a reduction loop"));
  EXPECT_THAT([&] { s.prefetch("c", i, k); }, FailsWith("it is not an input"));
  EXPECT_THAT([&] { s.pad(other, 4); }, FailsWith("out is an output"));
  EXPECT_THAT([&] { s.transform_layout("a", parse_index_map("(i, j) -> (i + j)")); },
              FailsWith("a place of its own"));
  EXPECT_THAT([&] { s.transform_layout("out", parse_index_map("(i, j) -> (j // 4, i, j % 4)")); },
              FailsWith("an output cannot have padding"));
  EXPECT_THAT([&] { s.replay(parse_trace("split(i0, 2)\nparallel(k)")); }, FailsWith("cannot parallelize"));
  EXPECT_THAT([&] { s.replay(parse_trace("swizzle(i0)")); },
              FailsWith("no schedule primitive named swizzle"));
  EXPECT_EQ(to_text(s.func()), to_text(Schedule(dense()).func()));
  EXPECT_TRUE(s.trace().empty());
}

TEST_F(Steps, InitialisationCannotMoveInsideItsReduction) {
  s.reorder({k, j});
  EXPECT_THAT([&] { s.decompose_reduction("c", j); },
              FailsWith("it would start again in each iteration of loop k"));
  EXPECT_EQ(s.decompose_reduction("c", k), "c_init");
  EXPECT_THAT(lowered(), HasSubstr("= 0.0"));
}

TEST(Schedule, ZerosCannotPadAMaximum) {
  const Tensor x("x", DType::f32, {5});
  const Axis k = make_axis("k", 5);
  Schedule s(make_func(
      "f", {x}, {reduce("top", {}, {k}, max_of(DType::f32), [&](const Indices&) { return x(k.var); })}));
  EXPECT_THAT([&] { s.pad({"k"}, 4); }, FailsWith("zeros would change the result of block top"));
}

TEST(Schedule, OpaqueIterationsKeepTheirOrder) {
  Schedule s(parse_func(R"(func scan(x: f32[3, 8]) -> (y: f32[3, 8]) {
    for r in 3 { for t in 8 {
      block y(vr in 3 = r, opaque vt in 8 = t) { y[vr, vt] = x[vr, vt] + if_then_else(0 < vt, y[vr, vt - 1], 0.0) }
    } }
  })"));
  EXPECT_THAT([&] { s.vectorize({"vt"}); }, FailsWith("the iterations of block y depend on each other"));
  EXPECT_THAT([&] { s.reorder({{"vt"}, {"vr"}}); }, FailsWith("depend on each other"));
  s.parallel({"vr"});
  EXPECT_THAT([&] { Schedule(s.func()).unroll({"vt"}); }, FailsWith("a procedure runs as it is written"));
}

}  // namespace
}  // namespace heddle::schedule
