#include "tune/search.h"

#include <cmath>
#include <set>

#include "codegen/parse_target.h"
#include "driver/kernel.h"
#include "runtime/trials/statistics.h"
#include "support/testing.h"
#include "tir/parser.h"
#include "tune/gpu_estimate.h"
#include "tune/records.h"
#include "tune/tasks.h"

namespace heddle::tuning {
namespace {

using testing::ElementsAre;
using testing::Pair;

const Target& target() {
  static const Target target = codegen::parse_target("cpu:x86-64-v3");
  return target;
}

TEST(Parameters, AreRecordedAsTheRuleAsks) {
  Schedule s = sum_task(8, {}).start;
  s.set_choices({{"rows", 4}, {"rows.2", 3}, {"columns", 99}});
  EXPECT_EQ(s.choose("rows", 2, {8, 4}), 4);
  EXPECT_EQ(s.choose("rows", 2, {4, 8}), 4);
  EXPECT_EQ(s.choose("rows", 5, {3}), 3);
  EXPECT_EQ(s.choose("columns", 1, {2}), 1) << "a value that is not offered is not taken";
  EXPECT_THAT(s.parameters()[0].candidates, ElementsAre(2, 4, 8));
  EXPECT_THAT(choices_in(s), ElementsAre(Pair("rows", 4), Pair("rows.2", 3)));
}

TEST(Keys, SeeStructureAndNoName) {
  const auto key = [](const tir::Expr& size, const std::string& name = "y") {
    return key_of(sum_task(size, {}, name));
  };
  EXPECT_EQ(key(8), key(8, "other"));
  EXPECT_EQ(key(tir::make_dim("n", {1, 8})), key(tir::make_dim("batch", {1, 8}), "other"));

  Task constant = sum_task(8, {});
  constant.freedoms.constant_inputs = {"y_b"};
  Task transposed = matmul_task(4, 4, 4, target());
  transposed.start.transform_layout("x", tir::permutation_map({1, 0}));
  const std::vector keys{key(8),
                         key(9),
                         key(tir::make_dim("n", {1, 8})),
                         key(tir::make_dim("n", {1, 8}, 4)),
                         key_of(constant),
                         key_of(transposed),
                         key_of(matmul_task(4, 4, 4, target()))};
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), keys.size());
}

TEST(Records, AreStaleOnceTheRuleChanges) {
  const Task task = sum_task(8, {2, 4});
  const Record record{.origin = Origin::measured,
                      .choices = {{"width", 4}},
                      .trace = to_text(task.with({{"width", 4}}).trace())};
  EXPECT_TRUE(follow(record, sum_task(8, {4, 8}, "renamed")));
  EXPECT_FALSE(follow(record, sum_task(8, {2})));
  Task unrolling = task;
  unrolling.rule = [&](Schedule& s) {
    task.rule(s);
    s.unroll(s.loops("y")[1]);
  };
  EXPECT_FALSE(follow(record, unrolling));
}

TEST(Search, VisitsEachDistinctScheduleOnceAndKeepsTheResultsLayout) {
  Task task = matmul_task(4, 6, 8, target());
  task.rule = [](Schedule& s) {
    if (s.choose_flag("transpose", false)) s.transform_layout("y", tir::permutation_map({1, 0}));
    s.choose_flag("idle", false);
    if (s.choose_flag("refused", false)) s.parallel(s.loops("y").back());
    if (s.choose_flag("tile", false)) s.split(s.loops("y")[0], s.choose("rows", 2, {3, 4}));
  };
  Search search(task, target(), 1);
  CostModel model;
  std::mt19937 random(0);
  std::multiset<std::string> traces;
  while (!search.is_exhausted()) {
    for (const Candidate& candidate : search.propose(4, model, {}, random)) {
      traces.insert(to_text(candidate.schedule.trace()));
      search.observe(candidate.choices, {.ratio = 1.1, .rounds = 1});
    }
  }
  EXPECT_THAT(traces, ElementsAre("split(i0, 2)\n", "split(i0, 3)\n", "split(i0, 4)\n"));
}

TEST(AnalyticModel, PrefersAFullRegisterTileAndSharedWork) {
  const Task task = matmul_task(96, 256, 256, target());
  const auto cycles = [&](const Schedule& s, int workers) {
    return demands_of(s.func(), target(), workers).cycles;
  };
  const Schedule by_default = task.with({});
  EXPECT_LT(8 * cycles(by_default, 1), cycles(task.start, 1));
  EXPECT_LT(1.8 * cycles(by_default, 2), cycles(by_default, 1));
  // Sixteen multiply-adds a cycle is the peak.
  EXPECT_THAT(cycles(by_default, 1) / (96 * 256 * 256 / 16.0),
              testing::AllOf(testing::Ge(1), testing::Lt(2)));
}

TEST(CostModel, LearnsWhatTheAnalyticModelMisses) {
  ASSERT_EQ(BoostedTrees::absence(), std::nullopt);
  const auto features = [](int prefetch, int noise) {
    return Features{{"$prefetch", prefetch}, {"$noise", noise}};
  };
  CostModel model;
  EXPECT_THAT(model.predict({features(0, 0), features(1, 0)}), ElementsAre(0, 0));
  for (int i = 0; i < 40; ++i)
    model.learn(
        {.features = features(i % 2, i % 7), .timing = {.ratio = i % 2 == 1 ? 0.8 : 1.1, .rounds = 3}});
  EXPECT_THAT(
      model.predict({features(0, 9), features(1, 9)}),
      ElementsAre(testing::DoubleNear(std::log(1.1), 0.02), testing::DoubleNear(std::log(0.8), 0.02)));
}

TEST(Statistics, SeeASmallGainThroughDriftAndNoneInNoise) {
  std::mt19937 random(0);
  std::normal_distribution<double> noise(1, 0.02);
  const auto wins_in_100 = [&](double true_ratio) {
    int wins = 0;
    for (int contest = 0; contest < 100; ++contest) {
      std::vector<double> by_default;
      std::vector<double> candidate;
      for (int round = 0; round < 40; ++round) {
        const double drift = 1 + 0.2 * std::sin(round / 5.0 + contest);
        by_default.push_back(drift * noise(random) * (round == 7 ? 5 : 1));
        candidate.push_back(drift * noise(random) * true_ratio);
      }
      wins += is_clear_gain(runtime::trials::compare(candidate, by_default)) ? 1 : 0;
    }
    return wins;
  };
  EXPECT_GE(wins_in_100(0.97), 95);
  EXPECT_LE(wins_in_100(1), 8);
}

TEST(GpuEstimate, ChargesForTrafficConflictsSpillsAndIdleMultiprocessors) {
  Target card = codegen::parse_target("cuda:sm_80");
  card.multiprocessors = 100;
  const GpuShape shape{{{.blocks = 1000, .threads = 256}}, {.registers = 32}};
  const KernelCounters counters{.sectors_read = 1'000'000, .instructions = 4'000'000};
  const auto cost_after = [&](const auto& change) {
    auto [changed_shape, changed_counters] = std::pair(shape, counters);
    change(changed_shape, changed_counters);
    return estimate_cost(changed_shape, {}, {&changed_counters, 1}, card);
  };
  const double base = 1.1 * cost_after([](GpuShape&, KernelCounters&) {});
  EXPECT_GT(cost_after([](GpuShape&, KernelCounters& c) { c.sectors_read *= 2; }), base);
  EXPECT_GT(cost_after([](GpuShape&, KernelCounters& c) { c.bank_conflicts = 2'000'000; }), base);
  EXPECT_GT(cost_after([](GpuShape& s, KernelCounters&) { s.resources.spilled_bytes = 64; }), base);
  EXPECT_GT(cost_after([](GpuShape& s, KernelCounters&) { s.resources.registers = 250; }), base);
  EXPECT_GT(cost_after([](GpuShape& s, KernelCounters&) { s.launches[0].blocks = 10; }), base);
}

TEST(GpuEstimate, ReadsTheAssemblersReports) {
  const tir::Func func = tir::parse_func(R"(func f(x: f32[64]) -> (y: f32[64]) {
    blocks for b in 1 {
      allocate t: f32[64]
      thread_x for i in 64 { t[i] = x[i] }
      thread_x for i in 64 { y[i] = t[63 - i] }
    }
  })");
  for (const char* name : {"rocm:gfx942", "nvptx:sm_80"}) {
    const Target card = codegen::parse_target(name);
    const codegen::Resources resources = shape_of(driver::program_for(func, card), card).resources;
    EXPECT_GT(resources.registers, 1) << name;
    EXPECT_EQ(resources.shared_bytes, 256) << name;
    EXPECT_EQ(resources.spilled_bytes, 0) << name;
  }
}

}  // namespace
}  // namespace heddle::tuning
