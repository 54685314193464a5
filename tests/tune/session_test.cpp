#include <sys/wait.h>

#include "driver/tuning.h"
#include "runtime/program_source.h"
#include "runtime/trials/cold_weights.h"
#include "runtime/trials/samples.h"
#include "support/testing.h"
#include "tir/parser.h"
#include "tune/bundles.h"
#include "tune/tasks.h"
#include "tune/whole_model.h"

namespace heddle::tuning {
namespace {

using runtime::trials::Outcome;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

class Tuning : public InTemporaryFolder {
 protected:
  /// The spaces here are small, so a session ends long before its budget does.
  Settings settings() const {
    return driver::tuning_settings({.tuning_db = folder / "t.db"},
                                   {.budget_seconds = 600, .run = {.threads = 1}});
  }
  TuningReport tune(const Task& task, const Settings& settings) {
    return tune_kernel(task, settings, [&](const std::string& warning) { warnings.push_back(warning); });
  }
  Database database() const { return {folder / "t.db", Database::Access::read}; }

  /// By "width".
  std::map<int64_t, bool> which_ran(const Settings& settings) const {
    std::map<int64_t, bool> ran;
    for (const Trial& trial : database().trials(key_of(settings.target)))
      ran[trial.choices.at("width")] = trial.timing.outcome == Outcome::ok;
    return ran;
  }

  std::vector<std::string> warnings;
};

/// Compiles other code in place of the schedules of some widths, as a faulty code generator might.
Settings with_faults(Settings settings, const std::map<int64_t, std::string>& bodies) {
  settings.compile = [bodies, compile = settings.compile](const tir::Func& func) {
    if (!bodies.contains(width_of(func))) return compile(func);
    return compile(tir::parse_func("func f(a: f32[64], b: f32[64]) -> (y: f32[64]) {\n" +
                                   bodies.at(width_of(func)) + "\n}"));
  };
  return settings;
}

const std::string crash = "for i in 64 { y[i64(a[i] * 1e17)] = b[i] }";
const std::string hang = "y[0] = 0.0\nfor i in 4000000000000 { y[0] = y[0] * a[0] + b[0] }";

TEST_F(Tuning, LosesOnlyTheCandidatesThatCrashHangOrAreWrong) {
  const Settings faulty = with_faults(settings(), {{2, crash},
                                                   {4, hang},
                                                   {5, "for i in 64 { y[i] = (a[i] + b[i]) * 1.001 }"},
                                                   {6, "for i in 63 { y[i] = a[i] + b[i] }"},
                                                   {7, "this does not compile"}});
  const TunedKernel kernel = tune(sum_task(64, {2, 3, 4, 5, 6, 7, 8}), faulty).kernels.at(0);

  EXPECT_EQ(kernel.candidates, 7);
  EXPECT_EQ(kernel.failures, 5);
  EXPECT_THAT(which_ran(faulty), ElementsAre(Pair(2, false), Pair(3, true), Pair(4, false), Pair(5, false),
                                             Pair(6, false), Pair(7, false), Pair(8, true)));
  EXPECT_THAT(read_file(folder / "t.db"), testing::AllOf(HasSubstr("crashed"), HasSubstr("hung"),
                                                         HasSubstr("wrong"), HasSubstr("failed")));
  EXPECT_EQ(kernel.schedule, "measured");
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "no worker is left";
}

TEST_F(Tuning, FindsTheCandidateThatCrashesOnlyWhenTimed) {
  // Its results are right, but the weights that it is timed with are all positive.
  const std::string late_crash = R"(
    for i in 64 { y[i] = a[i] + b[i] }
    if min(min(min(b[0], b[1]), min(b[2], b[3])), min(min(b[4], b[5]), min(b[6], b[7]))) > 0.0 { y[i64(b[0] * 1e17)] = 0.0 })";
  Task task = sum_task(64, {2, 3, 4});
  task.freedoms.constant_inputs = {"y_b"};
  const Settings faulty = with_faults(settings(), {{3, late_crash}});
  tune(task, faulty);
  EXPECT_THAT(which_ran(faulty), ElementsAre(Pair(2, true), Pair(3, false), Pair(4, true)));
  EXPECT_THAT(read_file(folder / "t.db"), HasSubstr("crashed"));
}

TEST_F(Tuning, LeavesAKernelWhoseDefaultCrashes) {
  const TunedKernel kernel = tune(sum_task(64, {2}), with_faults(settings(), {{1, crash}})).kernels.at(0);
  EXPECT_EQ(kernel.schedule, "default");
  EXPECT_THAT(warnings, testing::Contains(HasSubstr("cannot tune y")));
}

TEST_F(Tuning, ChecksAKernelWithSymbolicExtentsAtARaggedSizeToo) {
  Settings faulty = settings();
  faulty.compile = [compile = faulty.compile](const tir::Func& func) {
    return compile(width_of(func) != 4 ? func : tir::parse_func(R"(
      func f<n in 1..64>(a: f32[n], b: f32[n]) -> (y: f32[n]) {
        for i in n // 4 * 4 { y[i] = a[i] + b[i] }
      })"));
  };
  tune(sum_task(tir::make_dim("n", {1, 64}), {2, 4}), faulty);
  EXPECT_THAT(which_ran(faulty), ElementsAre(Pair(2, true), Pair(4, false)));
}

TEST_F(Tuning, MakesUpValidIndicesAndValuesThatAreNumbers) {
  const tir::Tensor table("table", DType::f32, {3});
  const tir::Tensor ids("ids", DType::i64, {64});
  const tir::Tensor y = tir::compute("y", {64}, [&](const tir::Indices& i) {
    return tir::apply(tir::Op::log, {table(tir::checked_index(ids(i) + 2, 3))});
  });
  Task task = sum_task(64, {2, 4});
  task.start = Schedule(tir::make_func("lookup", {table, ids}, {y}));
  Settings faulty = settings();
  faulty.compile = [compile = faulty.compile](const tir::Func& func) {
    return compile(width_of(func) != 4 ? func : tir::parse_func(R"(
      func f(table: f32[3], ids: i64[64]) -> (y: f32[64]) { for i in 64 { y[i] = log(-1.0 - abs(table[0])) } })"));
  };
  tune(task, faulty);
  EXPECT_THAT(which_ran(faulty), ElementsAre(Pair(2, true), Pair(4, false)));
}

TEST_F(Tuning, PacksTheWeightsAsEachCandidateWantsThem) {
  const Settings host = settings();
  Task task = matmul_task(5, 7, 100, host.target);
  task.rule = [](Schedule& s) {
    const int64_t width = s.choose("width", 8, {1, 16, 48});
    if (width == 1) return;
    s.transform_layout("w", tir::make_index_map(2, [&](const tir::Indices& i) {
                         return tir::Indices{tir::floor_div(i[1], width), i[0], tir::floor_mod(i[1], width)};
                       }));
  };
  tune(task, host);
  EXPECT_THAT(which_ran(host), ElementsAre(Pair(1, true), Pair(16, true), Pair(48, true)));
}

TEST(ColdWeights, ComeRoundAgainOnlyAfterAllOfTheModels) {
  constexpr int64_t model_bytes = 1 << 20;
  const auto machine = runtime::make_cpu_machine(1);
  runtime::trials::ColdWeights cold(*machine);
  const Array weight(DType::f32, {1000});
  cold.reserve({weight}, model_bytes);

  const auto* first = static_cast<const float*>(cold.take(weight));
  const float* last = first;
  for (const float* next = nullptr; (next = static_cast<const float*>(cold.take(weight))) != first;
       last = next) {
    ASSERT_GE(next, last + weight.size());
    ASSERT_GT(next[weight.size() - 1], 0) << "pages that were never written would all be one";
  }
  EXPECT_NEAR(4 * (last - first), model_bytes, 2 * weight.bytes());
}

TEST_F(Tuning, TriesNothingTwiceOnResuming) {
  EXPECT_EQ(tune(sum_task(64, {2, 4}), settings()).kernels.at(0).candidates, 2);
  const TuningReport second = tune(sum_task(64, {2, 4, 8}, "renamed"), settings());
  EXPECT_EQ(second.resumed, 2);
  EXPECT_EQ(second.kernels.at(0).candidates, 1);
}

TEST_F(Tuning, SaysWhenTheWorkerCannotStart) {
  Settings broken = settings();
  broken.venue.worker = folder / "nothing";
  EXPECT_THAT([&] { tune(sum_task(64, {2}), broken); }, FailsWith("cannot start the worker"));
  broken.venue.worker = "/bin/true";
  EXPECT_THAT([&] { tune(sum_task(64, {2}), broken); }, FailsWith("did not answer"));
}

#ifdef FAKE_CARD_WORKER
/// On the stand-in, a launch takes a millisecond for each block.
class TuningOnACard : public Tuning {
 protected:
  /// Width 3 is the fastest that is right.
  Settings on_card() const {
    Settings card = driver::tuning_settings({.target = "rocm:gfx942", .tuning_db = folder / "t.db"},
                                            {.budget_seconds = 600, .run = {.device = "emulator"}});
    card.venue = {FAKE_CARD_WORKER, "rocm:0"};
    card.compile = [](const tir::Func& func) {
      using runtime::Space;
      const int64_t width = width_of(func);
      runtime::Program program{
          .inputs = {{"a", DType::f32, {4}}, {"b", DType::f32, {4}}},
          .outputs = {{"y", DType::f32, {4}}},
          .code = {.target = "rocm:gfx942", .library = "binary", .architecture = "gfx942"}};
      program.steps.emplace_back(
          runtime::Launch{.kernel = width == 4 ? "multiply" : "add",
                          .args = {{Space::input, 0}, {Space::input, 1}, {Space::output, 0}},
                          .blocks = std::array{0, 8, 16, 4, 1}.at(width),
                          .threads = 64});
      return program;
    };
    return card;
  }
  const Task task = sum_task(4, {2, 3, 4});
};

TEST_F(TuningOnACard, GoesByItsTimers) {
  const TunedKernel kernel = tune(task, on_card()).kernels.at(0);
  EXPECT_THAT(kernel.choices, ElementsAre(Pair("width", 3)));
  EXPECT_NEAR(kernel.speedup, 2, 1e-3);
  EXPECT_EQ(kernel.failures, 1);
  EXPECT_EQ(kernel.schedule, "measured");
}

TEST_F(TuningOnACard, GoesThroughARunner) {
  Settings by_post = on_card();
  by_post.bundle = folder / "bundle";
  EXPECT_EQ(tune(task, by_post).kernels.at(0).schedule, "default");
  EXPECT_THAT(database().records(), IsEmpty());
  // Only the worker has a card, so it stands in for `heddle-run --tune`.
  // NOLINTNEXTLINE(bugprone-command-processor)
  ASSERT_EQ(std::system((FAKE_CARD_WORKER " --tune " + by_post.bundle.string()).c_str()), 0);
  EXPECT_NEAR(import_results(by_post.bundle, folder / "t.db").speedup, 2, 1e-3);

  const Record record = database().records().at(0);
  EXPECT_EQ(record.origin, Origin::measured);
  EXPECT_THAT(choices_in(follow(record, task).value()), ElementsAre(Pair("width", 3)));
  EXPECT_THAT(which_ran(by_post), ElementsAre(Pair(2, true), Pair(3, true), Pair(4, false)));
}

TEST_F(TuningOnACard, NeverLetsAnEstimateOverruleAMeasurement) {
  tune(task, on_card());
  Settings emulated = on_card();
  emulated.venue.device = "emulator";
  const TunedKernel kernel = tune(task, emulated).kernels.at(0);
  EXPECT_EQ(kernel.schedule, "measured");
  EXPECT_THAT(database().records().at(0).choices, ElementsAre(Pair("width", 3)));
}
#endif

/// A kernel that is far faster with width 2 on its own, and far slower with it in the model.
TEST_F(Tuning, DropsWinnersThatSlowTheWholeModel) {
  const std::string slow =
      "for i in 64 { y[i] = 0.0 }\nfor k in 5000 { for i in 64 { y[i] = y[i] * 0.0 + a[i] + b[i] } }";
  const Task task = sum_task(64, {2});
  const auto tune_with = [&](int64_t slow_in_the_model) {
    const Compiler in_the_model = with_faults(settings(), {{slow_in_the_model, slow}}).compile;
    const auto build = [&](const Scheduler& scheduler) {
      const auto [s, label] = scheduler(task);
      runtime::Program program = in_the_model(s.func());
      program.inputs[0].name = "a";
      program.inputs[1].name = "b";
      std::get<runtime::Launch>(program.steps[0]).schedule = label;
      return runtime::make_module(std::move(program));
    };
    const Array x = runtime::trials::sample_array(DType::f32, {64}, {}, 0);
    std::filesystem::remove(folder / "t.db");
    return tune_model({build, {{{"a", x}, {"b", x}}}}, with_faults(settings(), {{1, slow}}), [](auto&) {});
  };

  EXPECT_THAT(tune_with(1).kernels.at(0).choices, ElementsAre(Pair("width", 2)));
  EXPECT_THAT(database().records().at(0).choices, ElementsAre(Pair("width", 2)));
  EXPECT_EQ(tune_with(2).speedup, 1);
  EXPECT_THAT(database().records().at(0).choices, IsEmpty());
}

}  // namespace
}  // namespace heddle::tuning
