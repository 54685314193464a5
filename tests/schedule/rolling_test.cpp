#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "schedule/lower.h"
#include "schedule/random_schedule.h"
#include "support/property.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/compute.h"
#include "tir/printer.h"

namespace heddle::schedule {
namespace {

using namespace tir;

struct Weighing {
  Expr rows = 8;
  Expr keys = 8;
  std::function<Expr(const Expr& row, const Expr& key)> sees = [](const Expr&, const Expr&) {
    return boolean(true);
  };
  Expr floor = float_constant(DType::f32, -1e30);
  Op weight = Op::exp;
  Op term = Op::mul;

  /// out = softmax(x where it is seen) @ v
  Func func() const {
    const Tensor x("x", DType::f32, {rows, keys});
    const Tensor v("v", DType::f32, {keys, 3});
    const Axis k = make_axis("k", keys);
    const Tensor seen = compute("seen", x.shape(), [&](const Indices& i) {
      return if_then_else(sees(i[0], i[1]), x(i), lowest(DType::f32));
    });
    Combiner greatest = max_of(DType::f32);
    greatest.identity = {floor};
    const Tensor peak =
        reduce("peak", {rows}, {k}, greatest, [&](const Indices& i) { return seen(i[0], k.var); });
    const Tensor exps =
        compute("exps", x.shape(), [&](const Indices& i) { return apply(weight, {seen(i) - peak(i[0])}); });
    const Tensor total =
        reduce("total", {rows}, {k}, sum_of(DType::f32), [&](const Indices& i) { return exps(i[0], k.var); });
    const Tensor sums = reduce("sums", {rows, 3}, {k}, sum_of(DType::f32), [&](const Indices& i) {
      return apply(term, {exps(i[0], k.var), v(k.var, i[1])});
    });
    return make_func("weigh", {x, v},
                     {compute("out", sums.shape(), [&](const Indices& i) { return sums(i) / total(i[0]); })});
  }
};

void gather_rows(Schedule& s, int64_t rows) {
  const Loop blocks = s.split(s.loops("out")[0], rows)[0];
  for (const char* block : {"total", "sums", "exps", "peak"}) s.compute_at(block, blocks);
}

TEST(Roll, KeepsTheResultWhateverStepsFollow) {
  check_property(300, [] {
    const auto extent = [](const char* name) {
      return pick(0, 2) == 2 ? make_dim(name, {1, 8}) : Expr(pick(2, 9));
    };
    const int ahead = pick(-2, 9);
    const int behind = pick(0, 9);
    const Func func = Weighing{
        .rows = extent("n"), .keys = extent("m"), .sees = [&](const Expr& row, const Expr& key) {
          return key <= row + ahead && row - behind <= key;
        }}.func();
    Schedule s(func);
    if (pick(0, 3) != 0) gather_rows(s, pick(1, 4));
    s.roll("peak", pick(1, 5));
    apply_random_steps(s, pick(0, 15));
    RC_LOG() << to_text(s.trace()) << to_text(s.func());

    const std::vector<int64_t> dims = random_dims(func, 1);
    const std::vector<Array> plain_inputs = random_inputs(func, dims);
    const auto inputs = laid_out(plain_inputs, func.inputs, s);
    const auto expected = laid_out(interpret(func, plain_inputs, dims), func.outputs, s);
    RC_ASSERT(difference(interpret(s.func(), inputs, dims), expected, 1e-5) == "");
    RC_ASSERT(difference(interpret(lower(s.func()), flattened(inputs), dims), expected, 1e-5) == "");
    Schedule replayed(func);
    replayed.replay(s.trace());
    RC_ASSERT(to_text(replayed.func()) == to_text(s.func()));
  });
}

TEST(Roll, PassesOverTheTilesThatAGuardHides) {
  Schedule s(Weighing{.sees = [](const Expr& row, const Expr& key) { return key <= row; }}.func());
  gather_rows(s, 2);
  const Loop tiles = s.roll("peak", 2);
  EXPECT_EQ(to_text(s.extent(tiles)), s.loops("out")[0].name + " + 1");
}

TEST(Roll, RefusalsNameTheCause) {
  const auto roll = [](const Weighing& weighing) {
    return [=] { Schedule(weighing.func()).roll("peak", 4); };
  };
  EXPECT_THAT(roll({.floor = lowest(DType::f32)}),
              FailsWith("not a maximum that starts from a finite number"));
  EXPECT_THAT(roll({.weight = Op::tanh}), FailsWith("block exps is not an exponential"));
  EXPECT_THAT(roll({.term = Op::add}), FailsWith("block sums is not a sum that is linear in exps"));

  Schedule s(Weighing().func());
  s.split(s.loops("total").back(), 2);
  EXPECT_THAT([&] { s.roll("peak", 4); }, FailsWith("roll before splitting"));
  s = Schedule(Weighing().func());
  s.compute_at("total", s.loops("out")[0]);
  EXPECT_THAT([&] { s.roll("peak", 4); }, FailsWith("holds other work too"));
}

}  // namespace
}  // namespace heddle::schedule
