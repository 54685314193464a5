#include <set>

#include "schedule/lower.h"
#include "schedule/random_schedule.h"
#include "support/property.h"
#include "tir/arrays.h"
#include "tir/parser.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {
namespace {

using namespace tir;

/// Any order of a parallel loop's iterations must give the same result.
Func with_parallel_loops_reversed(Func func) {
  walk(func.body, [](Stmt& stmt) {
    auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::parallel)
      substitute(loop->body, {{loop->var, loop->extent - 1 - loop->var}});
  });
  return func;
}

TEST(ScheduleProperty, RandomSchedulesMatchTheInterpreter) {
  std::set<std::string> accepted;
  check_property(1500, [&] {
    const Func func = random_func();
    Schedule s(func);
    apply_random_steps(s, pick(1, 30));
    for (const Step& step : s.trace()) accepted.insert(step.primitive);
    const std::string text = to_text(s.func());
    RC_LOG() << to_text(func) << to_text(s.trace()) << text;

    const std::vector<int64_t> dims = random_dims(func, 1);
    const std::vector<Array> plain_inputs = random_inputs(func, dims);
    const auto inputs = laid_out(plain_inputs, func.inputs, s);
    const auto expected = laid_out(interpret(func, plain_inputs, dims), func.outputs, s);
    RC_ASSERT(difference(interpret(s.func(), inputs, dims), expected) == "");
    RC_ASSERT(difference(interpret(parse_func(text), inputs, dims), expected) == "");

    const Func lowered = lower(s.func());
    RC_LOG() << to_text(lowered);
    RC_ASSERT(difference(interpret(lowered, flattened(inputs), dims), expected) == "");
    RC_ASSERT(difference(interpret(with_parallel_loops_reversed(lowered), flattened(inputs), dims),
                         expected) == "");

    // This also shows that refused steps left nothing behind.
    Schedule replayed(func);
    replayed.replay(parse_trace(to_text(s.trace())));
    RC_ASSERT(to_text(replayed.func()) == text);
  });
  EXPECT_EQ(accepted.size(), 25) << "some primitive was never accepted; these were: " << join(accepted);
}

}  // namespace
}  // namespace heddle::schedule
