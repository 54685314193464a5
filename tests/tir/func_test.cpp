#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/compute.h"
#include "tir/parser.h"
#include "tir/printer.h"

namespace heddle::tir {
namespace {

using testing::ElementsAre;

std::vector<float> floats(const Array& array) {
  return {array.elements<float>().begin(), array.elements<float>().end()};
}

Array matrix(std::vector<int64_t> shape, const std::vector<float>& values) {
  const Array array(DType::f32, std::move(shape));
  std::ranges::copy(values, array.elements<float>().begin());
  return array;
}

Func row_sums(const Expr& columns) {
  const Tensor x("x", DType::f32, {2, columns});
  const Axis k = make_axis("k", columns);
  return make_func(
      "row_sums", {x},
      {reduce("sum", {2}, {k}, sum_of(DType::f32), [&](const Indices& i) { return x(i[0], k.var); })});
}

TEST(Func, PrintsAsLoopsAroundBlocks) {
  EXPECT_EQ(to_text(row_sums(make_dim("n", {0, 512}))),
            R"(func row_sums<n in 0..512>(x: f32[2, n]) -> (sum: f32[2]) {
  for i0 in 2 {
    for k in n {
      block sum(vi0 in 2 = i0, reduce vk in n = k) {
        sum[vi0] <- x[vi0, vk]
        merge (x), (y) as (x + y) from (0.0)
      }
    }
  }
}
)");
}

TEST(Func, SymbolicExtentsMayBeEmpty) {
  const Func func = parse_func(to_text(row_sums(make_dim("n", {0, 512}))));
  EXPECT_THAT(floats(interpret(func, {matrix({2, 3}, {1, 2, 3, 4, 5, 6})}, {3})[0]), ElementsAre(6, 15));
  EXPECT_THAT(floats(interpret(func, {matrix({2, 0}, {})}, {0})[0]), ElementsAre(0, 0));
}

TEST(Func, TupleReductionsMergeAllPartsAtOnce) {
  const Tensor x("x", DType::f32, {4});
  const Axis k = make_axis("k", 4);
  const Combiner argmax = make_combiner({lowest(DType::f32), -1}, [](const Tuple& a, const Tuple& b) {
    return Tuple{max(a[0], b[0]), select(b[0] > a[0], b[1], a[1])};
  });
  const auto best =
      reduce_tuple("best", {}, {k}, argmax, [&](const Indices&) { return Tuple{x(k.var), k.var}; });
  const auto results = interpret(make_func("argmax", {x}, best), {matrix({4}, {3, -1, 7, 5})});
  EXPECT_THAT(floats(results[0]), ElementsAre(7));
  EXPECT_EQ(read_int(results[1], 0), 2);
}

TEST(Func, CallsCompose) {
  const Tensor x("x", DType::f32, {2, 2});
  const Tensor doubled = compute("doubled", {2, 2}, [&](const Indices& i) { return x(i) * 2; });
  const Func both = make_func("both", {x}, call(row_sums(2), {doubled}));
  EXPECT_THAT(floats(interpret(both, {matrix({2, 2}, {1, 2, 3, 4})})[0]), ElementsAre(6, 14));
}

TEST(Func, LoweredStatementsParseBackAndRun) {
  const std::string text = R"(func shift(x: f32[3]) -> (y: f32[4]) {
  allocate t: f32[4] {
    t[ramp(0, 1, 4)] = broadcast(-1.5, 4)
    prefetch x[99]
    if ramp(0, 1, 4) < broadcast(3, 4) {
      t[ramp(0, 1, 4)] = x[ramp(0, 1, 4)]
    }
    partitioned parallel for i in 4 {
      if i == 0 {
        y[i] = t[3]
      }
      else {
        y[i] = f32(f64(t[i - 1]) * f64(0.1))
      }
    }
  }
}
)";
  EXPECT_EQ(to_text(parse_func(text)), text);
  EXPECT_THAT(floats(interpret(parse_func(text), {matrix({3}, {10, 20, 30})})[0]),
              ElementsAre(-1.5, 1, 2, 3));
}

TEST(Func, AtomicsParseBackAndGiveWhatWasThere) {
  const std::string text = R"(func update(x: f32[3], m: f32[2]) -> (m: f32[2], old: f32[3]) {
  parallel for i in 3 {
    old[i] = atomic_add m[0], x[i] order acq_rel align 8
    atomic_max m[1], x[i]
  }
}
)";
  EXPECT_EQ(to_text(parse_func(text)), text);
  const auto results = interpret(parse_func(text), {matrix({3}, {1, 5, 2}), matrix({2}, {10, 3})});
  EXPECT_THAT(floats(results[0]), ElementsAre(18, 5));
  EXPECT_THAT(floats(results[1]), ElementsAre(10, 11, 16));
}

TEST(Func, ShorthandsKeepTheirMeaning) {
  const Func func = parse_func(R"(func f(x: f32[2]) -> (y: f32[3], z: f64[]) {
    y[0] = 1
    let before = y[0]
    y[0] += -x[0] * 2
    let old = atomic_exchange y[0], before
    if !(x[0] >= 3) { y[1] = 7 } else if x[1] > x[0] { y[1] = old } else { y[1] = 9 }
    allocate at: i32[]
    at[] = 2
    y[at[]] = -0.5
    z[] = f64(x[0]) * (1.0 / 3) + 0.1
  })");
  const auto results = interpret(func, {matrix({2}, {3, 4})});
  EXPECT_THAT(floats(results[0]), ElementsAre(1, -5, -0.5));
  EXPECT_EQ(read_float(results[1], 0), 1.1);
}

TEST(Func, ThreadsMeetAtBarriers) {
  const Func func = parse_func(R"(func rotate(x: f32[3]) -> (y: f32[3]) {
    thread_x for t in 3 {
      y[t] = x[t]
      for step in 2 {
        barrier
        let next = y[(t + 1) % 3]
        barrier
        y[t] = next
      }
    }
  })");
  EXPECT_THAT(floats(interpret(func, {matrix({3}, {1, 2, 3})})[0]), ElementsAre(3, 1, 2));
}

auto running(const std::string& body) {
  return [body] {
    const Func func = parse_func("func f(x: f32[4]) -> (y: f32[4]) {\n" + body + "\n}");
    interpret(func, random_inputs(func));
  };
}

TEST(Func, TheInterpreterCatchesStrayAccesses) {
  EXPECT_THAT(running("for i in 4 { y[i] = x[i + 1] }"), FailsWith("x[i + 1] is out of bounds: index 4"));
  EXPECT_THAT(running("for i in 4 { y[i] = y[3] }"), FailsWith("y[3] is read before it is written"));
  EXPECT_THAT(running("for i in 3 { y[i] = x[i] }"), FailsWith("leaves part of y unwritten"));
  EXPECT_THAT(running("for i in 4 { y[i] = x[checked_index(i - 1, 4)] }"),
              FailsWith("index -1 is out of range"));
  EXPECT_THAT(running("thread_x for t in 4 { if t < 2 { barrier } }"),
              FailsWith("every iteration of loop t must reach a barrier"));
}

TEST(Func, TheVerifierNamesWhatIsWrong) {
  EXPECT_THAT(running("x[0] = 1.0"), FailsWith("input x is written"));
  EXPECT_THAT(running("y[0] = true"),
              FailsWith("line 2, column 1: y[0] is given true, which has another type"));
  EXPECT_THAT(running("for i in 4 { block b(v in 4 = i) { y[v] = x[i] } }"),
              FailsWith("variable i is not in scope"));
  EXPECT_THAT(running("atomic_or y[0], 1"), FailsWith("atomic_or takes i32 or i64, and y[0] is f32"));
  EXPECT_THAT(running("atomic_add y[0], 1 align 6"), FailsWith("must be a power of two from 4 to 64"));
}

TEST(Func, TheParserGivesPositions) {
  EXPECT_THAT(running("y[0] = z[0]"), FailsWith("line 2, column 8, at \"z\": unknown buffer"));
  EXPECT_THAT(running("y[0] = x[0] + true"), FailsWith("column 13, at \"+\": add cannot take f32, bool"));
  EXPECT_THAT(running("allocate t: f32[1] { t[0] = 1.0 } y[0] = t[0]"), FailsWith("\"t\": unknown buffer"));
  EXPECT_THAT(running("y[0] = x[0]" + join(std::vector<std::string>(5000, " + x[0]"), std::identity(), "")),
              FailsWith("nested too deeply"));
  EXPECT_THAT(running("for i 4 {}"), FailsWith("expected \"in\""));
  EXPECT_THAT(running("y[0] = " + std::string(5000, '(')), FailsWith("nested too deeply"));
}

TEST(IndexMap, PackingPadsWithZeros) {
  const Func pack = make_packing(DType::f32, {2, 3}, {parse_index_map("(i, j) -> (j // 2, i, j % 2)")});
  EXPECT_THAT(floats(interpret(pack, {matrix({2, 3}, {1, 2, 3, 4, 5, 6})})[0]),
              ElementsAre(1, 2, 4, 5, 3, 0, 6, 0));
}

TEST(IndexMap, OnlyOneToOneMapsAreLayouts) {
  for (const char* text : {"(i, j) -> (i + j)", "(i, j) -> (i)", "(i, j) -> (i, j // 2)",
                           "(i, j) -> (i * 2 + j)", "(i, j) -> (i - 1, j)"}) {
    EXPECT_THAT([&] { make_packing(DType::f32, {2, 3}, {parse_index_map(text)}); },
                FailsWith("is not a layout"))
        << text;
  }
}

}  // namespace
}  // namespace heddle::tir
