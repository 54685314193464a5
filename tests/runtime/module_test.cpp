#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "runtime/sample_program.h"

namespace heddle::runtime {
namespace {

TEST(Module, GivesTheSameAnswerOnAnyNumberOfThreads) {
  const Module module = make_module(sample_program());
  EXPECT_EQ(answer_of(module), sample_answer());
  for (const int threads : {1, 2, 3, 7}) EXPECT_EQ(answer_of(module, {.threads = threads}), sample_answer());
}

TEST(Module, KeepsItsOwnCodeWhenOthersHaveTheSameSymbols) {
  std::vector<Module> modules;
  for (int i = 0; i < 20; ++i) {
    modules.push_back(make_module(sample_program(1 + i % 2)));
    EXPECT_EQ(answer_of(modules.back(), {.threads = 1}), sample_answer(1 + i % 2));
    if (i % 3 == 0) modules.erase(modules.begin());
  }
}

TEST(Module, ServesManyCallersAtOnce) {
  const Module module = make_module(sample_program());
  Context shared = module.context({.threads = 1});
  const auto call_repeatedly = [&](float x) {
    const Arrays inputs{{"x", floats({x, 0, 0, 0})}};
    for (int i = 0; i < 20; ++i) {
      const Arrays outputs = i % 2 == 0 ? module.run(inputs, {.threads = 2}) : shared.run(inputs);
      EXPECT_EQ(values_of(outputs.at("y"))[0], (x + 10) * x);
    }
  };
  std::vector<std::jthread> callers(8);
  for (size_t i = 0; i < callers.size(); ++i) callers[i] = std::jthread(call_repeatedly, i);
}

TEST(Module, RunsAndIsFreedInAForkedChild) {
  std::optional module = make_module(sample_program());
  answer_of(*module, {.threads = 2});
  answer_of(*module, {.threads = 3});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A hang becomes a failure.
    const bool is_right = answer_of(*module, {.threads = 2}) == sample_answer();
    module.reset();
    _exit(is_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(answer_of(*module, {.threads = 2}), sample_answer());
}

TEST(Module, ListsEveryProblemWithTheInputs) {
  const Module module = make_module(sample_program());
  const auto run_with = [&](const std::string& name, const Array& array) {
    return [=] { module.run({{name, array}}); };
  };
  EXPECT_THAT(run_with("z", floats({1})),
              FailsWith(R"(there is no input "z" (the inputs are "x"); input "x" (f32[4]) is missing)"));
  EXPECT_THAT(run_with("x", floats({1})), FailsWith(R"(input "x" must be f32[4], not f32[1])"));
  EXPECT_THAT(run_with("x", Array(DType::f32, {4, 1})), FailsWith("must be f32[4], not f32[4, 1]"));
  EXPECT_THAT(run_with("x", Array(DType::i32, {4})), FailsWith("must be f32[4], not i32[4]"));
  const Array bytes(DType::u8, {17});
  EXPECT_THAT(run_with("x", Array(DType::f32, {4}, &bytes.elements<char>()[1])), FailsWith("is not aligned"));
}

TEST(Module, RefusesWrongRunOptions) {
  const Module module = make_module(sample_program());
  EXPECT_THAT([&] { answer_of(module, {.threads = 0}); }, FailsWith("threads must be from 1 to 1024, not 0"));
  EXPECT_THROW(answer_of(module, {.device = "cuda"}), MissingDeviceError);
}

TEST(Module, NamesTheNodeThatMetABadIndexAndStaysUsable) {
  Program program = sample_program();
  program.steps.emplace_back(
      Launch{.kernel = "check_index", .args = {{Space::input, 0}}, .indexing_nodes = R"(Gather "embed")"});
  const Module module = make_module(program);
  EXPECT_THAT([&] { module.run({{"x", floats({9, 0, 0, 0})}}); },
              FailsWith(R"(Gather "embed": index 9 is out of range for an axis of size 4)"));
  EXPECT_EQ(answer_of(module), sample_answer());
}

TEST(Module, ReportsScratchThatCannotBeAllocated) {
  Program program = sample_program();
  std::get<Launch>(program.steps[0]).kernel = "add_with_vast_scratch";
  EXPECT_THAT([&] { answer_of(make_module(program)); }, FailsWith("out of memory"));
}

TEST(Module, ReportsCodeThatCannotBeLoaded) {
  Program program = sample_program();
  std::get<Launch>(program.steps[0]).kernel = "absent";
  EXPECT_THAT([&] { answer_of(make_module(program)); }, FailsWith(R"(has no kernel "absent")"));
  program.code.library = "not a library";
  EXPECT_THAT([&] { answer_of(make_module(program)); }, FailsWith("cannot load the module's kernels"));
}

TEST(Module, DescribesButDoesNotRunCodeForAnotherArchitecture) {
  Program program = sample_program();
  program.code.triple = "riscv64-unknown-linux-gnu";
  const Module module = make_module(program);
  EXPECT_EQ(module.report().kernels.size(), 2);
  EXPECT_THAT([&] { answer_of(module); }, FailsWith("compiled for riscv64 (cpu:test), but this machine is"));
}

TEST(Module, NamesTheInstructionSetsThatThisCpuLacks) {
  Program program = sample_program();
  program.code.features = {std::string_view(ARCHITECTURE) == "x86_64" ? "sse3" : "neon"};
  EXPECT_EQ(answer_of(make_module(program)), sample_answer());
  program.code.features.emplace_back("avx1024");
  EXPECT_THAT([&] { answer_of(make_module(program)); },
              FailsWith("this CPU lacks avx1024; compile the model here"));
}

TEST(Context, WritesIntoTheCallersOutputAndOutlivesItsModule) {
  Context context = make_module(sample_program()).context();
  const Array y = floats({0, 0, 0, 0});
  EXPECT_EQ(context.run(sample_inputs(), {{"y", y}}).at("y").data(), y.data());
  EXPECT_EQ(values_of(y), sample_answer());
}

TEST(Context, RefusesOutputsThatDoNotFit) {
  Context context = make_module(sample_program()).context();
  const Arrays inputs = sample_inputs();
  const auto run_into = [&](const std::string& name, const Array& array) {
    return [&, name, array] { context.run(inputs, {{name, array}}); };
  };
  EXPECT_THAT(run_into("z", floats({0})), FailsWith(R"(there is no output "z"; the outputs are "y")"));
  EXPECT_THAT(run_into("y", floats({0})), FailsWith(R"(output "y" must be f32[4], not f32[1])"));
  EXPECT_THAT(run_into("y", inputs.at("x")), FailsWith(R"(output "y" shares memory with input "x")"));
}

TEST(Context, ProfilesEachLaunchInOrder) {
  const std::vector<KernelTime> times = make_module(sample_program()).context().profile(sample_inputs());
  ASSERT_EQ(times.size(), 2);
  EXPECT_GE(times[1].start_seconds, times[0].start_seconds + times[0].seconds);
}

}  // namespace
}  // namespace heddle::runtime
