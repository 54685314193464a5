#include "tir/analyzer.h"

#include "support/containers.h"
#include "support/property.h"
#include "tir/compute.h"
#include "tir/interpreter.h"
#include "tir/parser.h"
#include "tir/printer.h"
#include "tir/region.h"

namespace heddle::tir {
namespace {

class Simplify : public testing::Test {
 protected:
  Expr parse(const std::string& text) const {
    return parse_expr(text, concatenate(vars_of(axes), {n, data}));
  }
  std::string simplified(const std::string& text) const { return to_text(known.simplify(parse(text))); }

  Var n = make_dim("n");
  Var data = make_var("data", DType::f32);
  std::vector<Axis> axes{make_axis("i", 100), make_axis("j", 8), make_axis("k", n), make_axis("once", 1)};
  Analyzer known{axes};
};

TEST_F(Simplify, UndoesSplitsAndFuses) {
  EXPECT_EQ(simplified("(i * 8 + j) // 8"), "i");
  EXPECT_EQ(simplified("(i * 8 + j) % 8"), "j");
  EXPECT_EQ(simplified("(i * 8 + j) // 64"), "i // 8");
  EXPECT_EQ(simplified("(i * 8 + j) % 64"), "i % 8 * 8 + j");
  EXPECT_EQ(simplified("i // 7 * 21 + i % 7 * 3 + once"), "i * 3");
  EXPECT_EQ(simplified("i // 12 * 12 + i // 4 % 3 * 4 + i % 4"), "i");
  EXPECT_EQ(simplified("((i * 6 + j) // 9 * 3 + (i * 6 + j) // 3 % 3) * 3 + (i * 6 + j) % 3"), "i * 6 + j");
}

TEST_F(Simplify, HandlesSymbolicExtents) {
  EXPECT_EQ(simplified("(i * n + k) // n"), "i");
  EXPECT_EQ(simplified("(i * n + k) % n"), "k");
  EXPECT_EQ(simplified("i // n * n + i % n"), "i");
  EXPECT_EQ(simplified("k < n"), "true");
  EXPECT_EQ(simplified("min(n, 9223372036854775807)"), "n");
}

TEST_F(Simplify, DecidesAndTightensConditions) {
  EXPECT_EQ(simplified("i * 8 + j < 800"), "true");
  EXPECT_EQ(simplified("i * 8 + j < 32"), "i < 4");
  EXPECT_EQ(simplified("i < 9 && i < 5"), "i < 5");
  known.assume(parse("i + j < 10"));
  EXPECT_EQ(simplified("i + j < 12"), "true");
  EXPECT_EQ(simplified("(k * 10 + i + j) // 10"), "k");
}

TEST(Analyzer, CarriesAFactAboutVectorsToTheirElements) {
  const Var chunk = make_var("chunk"), vector = make_var("vector"), lane = make_var("lane");
  Analyzer known(std::vector<Axis>{{chunk, 25}, {vector, 256}, {lane, 8}});
  known.assume(chunk * 256 + vector < 6282);
  const Expr element = (chunk * 256 + vector) * 8 + lane;
  EXPECT_TRUE(known.can_prove(element < 50256));
  EXPECT_FALSE(known.can_prove(element < 50255));
}

TEST_F(Simplify, LeavesFloatsAndDataAlone) {
  EXPECT_EQ(simplified("data + 1.0 - data"), "data + 1.0 - data");
  const Buffer ids("ids", DType::i64, {4});
  EXPECT_FALSE(known.can_prove(ids(0) < ids(0) + 1));
  EXPECT_EQ(known.simplify(checked_index(ids(0), 1))->op, Op::checked_index);
}

TEST_F(Simplify, RegionsFollowOuterLoops) {
  const Buffer x("x", DType::f32, {1000, 64});
  const Axis tap = make_axis("tap", 3);
  const Region region = touched_region(x, {{{parse("i * 8 + j") + tap.var, 5}, {axes[1], tap}}}, known);
  EXPECT_EQ(to_text(region[0].min), "i * 8");
  EXPECT_EQ(region[0].extent, Expr(10));
  EXPECT_EQ(region[1].extent, Expr(1));
}

Expr random_condition(const std::vector<Var>& vars, int depth);

Expr random_index(const std::vector<Var>& vars, int depth) {
  if (depth == 0) return pick(0, 3) == 0 ? Expr(pick(-9, 24)) : pick(vars);
  const auto next = [&] { return random_index(vars, pick(std::max(depth - 2, 0), depth - 1)); };
  const Expr a = next();
  const int step = pick<int>({2, 3, 4, 6, 8, 12, 1, 0, -4});
  switch (pick(0, 9)) {
    case 0:
    case 1: return a * step + next();
    case 2: return floor_div(a, step);
    case 3: return floor_mod(a, step);
    case 4: return floor_div(a, step) * step * pick(1, 2) + floor_mod(a, step) * pick(1, 2);
    case 5: return floor_mod(floor_div(a, step), pick(2, 4)) * step + floor_mod(a, step);
    case 6: return apply(pick<Op>({Op::floor_div, Op::floor_mod}), {a * vars.back() + next(), vars.back()});
    case 7: return select(random_condition(vars, depth - 1), a, next());
    default:
      return apply(
          pick<Op>({Op::sub, Op::mul, Op::min, Op::max, Op::div, Op::rem, Op::floor_div, Op::floor_mod}),
          {a, next()});
  }
}

Expr random_condition(const std::vector<Var>& vars, int depth) {
  const Expr a = random_index(vars, depth);
  Expr comparison = apply(pick<Op>({Op::lt, Op::le, Op::lt, Op::eq, Op::ne}), {a, random_index(vars, 0)});
  switch (depth == 0 ? 0 : pick(0, 3)) {
    case 1: return !comparison;
    case 2: return comparison && random_condition(vars, depth - 1);
    default: return comparison;
  }
}

TEST(AnalyzerProperty, RandomExpressionsKeepTheirValuesAndBounds) {
  check_property(3000, [] {
    const Var n = make_dim("n", {pick(0, 1), 4});
    const std::vector<Axis> axes{make_axis("i", pick(1, 13)), make_axis("j", pick(1, 4)), make_axis("k", n)};
    const std::vector<Var> vars = concatenate(vars_of(axes), {n});
    const Expr fact = pick(0, 1) == 0 ? boolean(true) : random_condition(vars, 1);
    Analyzer known(axes);
    known.assume(fact);
    const Expr original = pick(0, 2) == 0 ? random_condition(vars, 3) : random_index(vars, 4);
    const Expr simplified = known.simplify(original);
    const Interval range = known.bounds(original);
    RC_LOG() << to_text(original) << " became " << to_text(simplified) << " given " << to_text(fact);
    RC_ASSERT(parse_expr(to_text(original), vars) == original);

    for (int64_t point = 0; point < axes[0].extent.int_value() * 64; ++point) {
      const std::vector<Scalar> values{{point / 64}, {point / 16 % 4}, {point / 4 % 4}, {point % 4 + 1}};
      const auto value = [&](const Expr& expr) { return interpret(expr, vars, values).integer; };
      if (values[1].integer >= axes[1].extent.int_value() || values[2].integer >= values[3].integer ||
          value(fact) == 0)
        continue;
      const int64_t expected = value(original);
      RC_ASSERT(value(simplified) == expected);
      RC_ASSERT(range.min <= expected && expected <= range.max);
    }
  });
}

}  // namespace
}  // namespace heddle::tir
