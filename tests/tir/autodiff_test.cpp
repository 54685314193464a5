#include "tir/autodiff/autodiff.h"

#include "support/property.h"
#include "support/testing.h"
#include "tir/finite_differences.h"
#include "tir/parser.h"

namespace heddle::tir {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Going through text shows that derivatives parse back.
std::string disagreement(const Func& func, const std::vector<size_t>& wrt) {
  return tir::disagreement(func, wrt, [](const Func& derivative, const std::vector<Array>& inputs) {
    return interpret(parse_func(to_text(derivative)), inputs);
  });
}

std::string disagreement(const Func& func) { return disagreement(func, float_positions(func.inputs)); }

Differentiation of_everything(const Func& func) {
  return {float_positions(func.inputs), float_positions(func.outputs)};
}

TEST(Autodiff, SamplesMatchFiniteDifferencesToTheSecondOrder) {
  for (const auto& [name, text] : sample_procedures) {
    const Func func = parse_func(text);
    EXPECT_EQ(disagreement(func), "") << name;
    EXPECT_EQ(disagreement(func, {0}), "") << name;
    EXPECT_EQ(disagreement(vjp(func, of_everything(func))), "") << name;
    EXPECT_EQ(disagreement(jvp(func, of_everything(func))), "") << name;
  }
}

TEST(Autodiff, RandomProceduresMatchFiniteDifferences) {
  check_property(150, [] {
    const Func func = parse_func(
        RandomProcedure(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<unsigned>()))).text());
    RC_ASSERT(disagreement(func, pick<std::vector<size_t>>({{0}, {1}, {0, 1}})) == "");
    if (pick(0, 7) == 0) RC_ASSERT(disagreement(vjp(func, of_everything(func))) == "");
  });
}

TEST(Autodiff, SymbolicExtentsSizeTheTape) {
  const Func func = parse_func(R"(func f<n in 0..9>(x: f64[n]) -> (y: f64[]) {
    y[] = 1
    for i in n { for j in i + 1 { y[] *= x[j] } }
  })");
  const Func gradient = vjp(func, {{0}, {0}});
  EXPECT_THAT(to_text(gradient), HasSubstr("temporary tape: f64[n, n]"));
  const std::vector<Array> inputs = random_inputs(gradient, {3}, true);
  const double y = read_float(interpret(func, {inputs[0]}, {3})[0], 0);
  const Array found = interpret(gradient, inputs, {3})[0];
  for (int i = 0; i < 3; ++i)
    EXPECT_NEAR(read_float(found, i), read_float(inputs[1], 0) * (3 - i) * y / read_float(inputs[0], i),
                1e-12);
}

/// The body may use all of these. `x` and `m` are differentiated, and `c` is not.
Func func_with(const std::string& body) {
  return parse_func(
      "func f(x: f64[8], m: f64[8], c: f64[8], k: i64[8]) -> (m: f64[8], y: f64[8], n: i64[8]) {\n"
      "temporary t: f64[8]\n" +
      body + "}");
}

/// On one line.
std::string text_of(const Func& func) {
  std::string text;
  for (const char letter : to_text(func)) {
    const bool is_space = letter == ' ' || letter == '\n';
    if (!is_space || !text.ends_with(' ')) text += is_space ? ' ' : letter;
  }
  return text;
}

std::string forward(const std::string& body) { return text_of(jvp(func_with(body), {{0, 1}, {0, 1}, true})); }
std::string reverse(const std::string& body) { return text_of(vjp(func_with(body), {{0, 1}, {0, 1}, true})); }

auto fails_in(std::string (*mode)(const std::string&), const std::string& body) {
  return [=] { mode(body); };
}

TEST(AtomicRule, InactiveMemoryContributesNothing) {
  const std::string body = "y[0] = x[0] y[1] = atomic_max t[0], c[0]";
  EXPECT_THAT(forward(body), HasSubstr("y_tangent[1] = f64(0.0) y[1] = atomic_max t[0], c[0]"));
  EXPECT_THAT(forward(body), Not(HasSubstr("t_tangent")));
  EXPECT_THAT(reverse(body), HasSubstr("y_adjoint[1] = f64(0.0) x_grad[0] = x_grad[0] + y_adjoint[0]"));
  EXPECT_THAT(reverse(body), Not(HasSubstr("tape")));
  // Nothing that is differentiated reads this memory, so the value gets nothing.
  EXPECT_THAT(reverse("atomic_max t[0], x[0] n[0] = i64(t[0])"), Not(HasSubstr("x_grad[0]")));
}

TEST(AtomicRule, OnlyAnAddMayTouchActiveMemory) {
  for (const std::string name : {"atomic_min", "atomic_max", "atomic_exchange"}) {
    for (const auto mode : {forward, reverse})
      EXPECT_THAT(fails_in(mode, name + " m[0], c[0]"),
                  FailsWith("cannot differentiate " + name + " on m[0]: m is active"));
  }
}

TEST(AtomicRule, ForwardModeTestsTheTypeFirstAndReverseModeLast) {
  const std::string inactive = "atomic_max n[0], i64(x[0])";
  const std::string active = inactive + " y[0] = f64(n[0])";
  EXPECT_THAT(fails_in(forward, inactive), FailsWith("atomic_max on n[0]: i64 has no derivative"));
  EXPECT_THAT(fails_in(forward, active), FailsWith("atomic_max on n[0]: i64 has no derivative"));
  EXPECT_THAT(reverse(inactive), HasSubstr(inactive));
  EXPECT_THAT(fails_in(reverse, active), FailsWith("atomic_max on n[0]: n is active, and only an add"));
  EXPECT_THAT(fails_in(reverse, "atomic_add n[0], i64(x[0]) y[0] = f64(n[0])"),
              FailsWith("atomic_add on n[0]: i64 has no derivative"));
  EXPECT_THAT(forward("atomic_add n[i64(x[0])], 1"), HasSubstr("atomic_add n[i64(x[0])], 1"));
}

TEST(AtomicRule, AnActiveValueTakesTheAdjointByAPlainLoad) {
  const std::string body = "parallel for i in 8 { atomic_add m[k[i]], x[i] }";
  EXPECT_THAT(forward(body),
              HasSubstr("{ atomic_add m_tangent[k[i]], x_tangent[i] atomic_add m[k[i]], x[i] }"));
  EXPECT_THAT(reverse(body),
              testing::EndsWith("parallel for i in 8 { x_grad[i] = x_grad[i] + m_cotangent[k[i]] } } "));
  EXPECT_THAT(reverse(body), HasSubstr("{ m_grad[i0] = m_cotangent[i0] }"));
}

TEST(AtomicRule, AnInactiveValueAddsZeroAndLoadsNothing) {
  const std::string body = "atomic_add m[k[0]], c[0]";
  EXPECT_THAT(forward(body), HasSubstr("atomic_add m_tangent[k[0]], f64(0.0)"));
  EXPECT_THAT(reverse(body), Not(testing::AnyOf(HasSubstr("m_grad[k"), HasSubstr("m_cotangent[k"))));
}

TEST(AtomicRule, AUsedResultKeepsTheOrderingAndAlignment) {
  for (const std::string how : {"", " order acquire", " order release align 8", " order acq_rel align 16",
                                " order seq_cst", " align 32"}) {
    const std::string body = "y[1] = atomic_add m[0], x[2]" + how;
    EXPECT_THAT(forward(body),
                HasSubstr("y_tangent[1] = atomic_add m_tangent[0], x_tangent[2]" + how + " " + body));
    EXPECT_THAT(reverse(body),
                testing::EndsWith("x_grad[2] = x_grad[2] + m_grad[0] atomic_add m_grad[0], y_adjoint[1]" +
                                  how + " y_adjoint[1] = f64(0.0) } "));
  }
}

TEST(AtomicRule, AnIndexThatChangesIsKept) {
  EXPECT_THAT(reverse("for i in 8 { n[0] = k[i] atomic_add m[n[0]], x[i] }"),
              testing::AllOf(HasSubstr("tape[i] = n[0] atomic_add m[n[0]], x[i]"),
                             HasSubstr("x_grad[7 - i] = x_grad[7 - i] + m_cotangent[tape[7 - i]]")));
}

TEST(AtomicRule, AContendedResultIsRefused) {
  for (const auto mode : {forward, reverse}) {
    for (const std::string update :
         {"y[i] = atomic_add m[k[i]], x[i]", "y[i] = atomic_add m[i // 2], x[i]",
          "y[i] = atomic_add m[i], x[i] atomic_add m[0], c[i]",
          "for j in 2 { y[i] = atomic_add m[i], x[i] barrier atomic_add m[0], c[i] }",
          "y[i] = atomic_add m[i], x[i] if k[0] > 0 { barrier } atomic_add m[0], c[i]"}) {
      EXPECT_THAT(fails_in(mode, "parallel for i in 8 {" + update + "}"),
                  FailsWith("iterations of loop i may contend"));
    }
    for (const std::string update :
         {"y[i] = atomic_add m[k[0] + i], x[i]", "for j in 2 { y[i] = atomic_add m[j * 4 + i], x[i] }",
          "if i == 2 { y[i] = atomic_add m[k[i]], x[i] }",
          "y[i] = atomic_add m[i], x[i] barrier atomic_add m[0], c[i]",
          "for j in 2 { y[i] = atomic_add m[i], x[i] barrier atomic_add m[0], c[i] barrier }"})
      EXPECT_NO_THROW(mode("parallel for i in 4 {" + update + "}")) << update;
  }
}

TEST(AtomicRule, HandingOverThroughAtomicsIsNotReversed) {
  const std::string last_sums_all = R"(parallel for i in 8 {
    t[i] = x[i] * x[i]
    let ticket = atomic_add n[0], 1 order acq_rel
    if ticket == 7 { for j in 8 { y[0] += t[j] } }
  })";
  EXPECT_THAT(fails_in(reverse, last_sums_all), FailsWith("cannot reverse loop i: its iterations may pass"));
  EXPECT_NO_THROW(forward(last_sums_all));
  EXPECT_NO_THROW(
      reverse("parallel for i in 8 { let slot = atomic_add n[0], 1 order seq_cst y[slot] = x[i] }"));
}

TEST(ReverseMode, OnlySharedReadsAccumulateAtomically) {
  const auto is_atomic = [](const std::string& body) {
    return reverse(body).find("atomic_add x_grad") != std::string::npos;
  };
  EXPECT_FALSE(is_atomic("parallel for i in 8 { y[i] = x[7 - i] }"));
  EXPECT_FALSE(is_atomic("blocks for b in 2 { thread_x for i in 4 { y[b * 4 + i] = x[i * 2 + b] } }"));
  EXPECT_FALSE(is_atomic("for i in 8 { y[i] = x[k[i]] }"));
  EXPECT_TRUE(is_atomic("parallel for i in 8 { y[i] = x[k[i]] }"));
  EXPECT_TRUE(is_atomic("parallel for i in 8 { y[i] = x[0] }"));
  EXPECT_TRUE(is_atomic("parallel for i in 7 { y[i] = x[i] + x[i + 1] }"));
  EXPECT_TRUE(is_atomic("parallel for i in 3 { for j in 3 { y[i] += x[i * 2 + j] } }"));
}

TEST(ReverseMode, BarriersAreMirrored) {
  EXPECT_THAT(
      reverse("thread_x for i in 8 { t[i] = x[i] barrier y[i] = t[7 - i] }"),
      testing::EndsWith("thread_x for i in 8 { t_adjoint[7 - i] = t_adjoint[7 - i] + y_cotangent[i] barrier "
                        "x_grad[i] = x_grad[i] + t_adjoint[i] } } "));
}

TEST(ReverseMode, OnlyWhatIsOverwrittenIsKept) {
  EXPECT_THAT(reverse("for i in 8 { t[i] = sin(x[i]) y[i] = t[i] * t[i] }"), Not(HasSubstr("tape")));
  EXPECT_THAT(reverse("for i in 7 { m[i + 1] = m[i] * x[i] }"), Not(HasSubstr("tape")));
  EXPECT_THAT(reverse("for i in 8 { y[0] += x[i] }"), Not(HasSubstr("tape")));
  EXPECT_THAT(reverse("for i in 7 { m[i] = m[i + 1] * x[i] }"), HasSubstr("tape[i] = m[i + 1]"));
  // One product rather than its two factors, and one operand rather than two functions of it.
  EXPECT_THAT(reverse("for i in 8 { n[0], n[1] = k[i], i y[i] = x[i] * f64(n[0] * n[1]) }"),
              testing::AllOf(HasSubstr("tape[i] = f64(n[0] * n[1])"), Not(HasSubstr("tape_1"))));
  EXPECT_THAT(reverse("m[0] = sin(m[0]) * x[0]"),
              testing::AllOf(HasSubstr("tape[] = m[0] "), Not(HasSubstr("tape_1"))));
}

TEST(ReverseMode, ANamedValueIsRecomputedIfItsOperandsStay) {
  const std::string row = "for i in k[0] { let a = t[i] let b = a * a if b < 2 { y[0] += b * x[i] } }";
  const std::string fill = "for i in 8 { t[i] = sin(x[i]) } ";
  EXPECT_THAT(reverse(fill + row), Not(HasSubstr("tape")));
  EXPECT_THAT(fails_in(reverse, fill + row + " t[0] = 0"), FailsWith("loop i has no bound"));
  EXPECT_THAT(reverse("for i in 8 { allocate s: f64[] s[] = x[i] s[] += 1 y[i] = s[] * s[] }"),
              HasSubstr("tape"));
}

TEST(ReverseMode, ATapeNeedsABound) {
  EXPECT_THAT(fails_in(reverse, "for i in k[0] { m[0] *= x[i] }"),
              FailsWith("write its extent as min(k[0], bound)"));
  EXPECT_THAT(reverse("for i in k[0] { m[0] += x[i] }"), Not(HasSubstr("tape")));
}

TEST(Autodiff, BitsHaveNoDerivative) {
  for (const auto mode : {forward, reverse})
    EXPECT_THAT(fails_in(mode, "n[0] = bitcast(i64, x[0]) y[0] = bitcast(f64, n[0])"),
                FailsWith("bitcast has no derivative"));
}

}  // namespace
}  // namespace heddle::tir
