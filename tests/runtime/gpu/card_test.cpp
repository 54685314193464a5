// Built once for each vendor, and linked to the stand-in for its library, which the runtime then finds by
// name.
#include <gmock/gmock.h>

#include <bit>
#include <thread>

#include "bundle.h"
#include "fake_machine.h"
#include "runtime/gpu/devices.h"
#include "runtime/gpu/owned.h"
#include "runtime/sample_program.h"

namespace heddle::runtime {
namespace {

using fake::machine;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

const std::string family = FAMILY;
const bool is_cuda = family == "cuda";
const std::string architecture = is_cuda ? "sm_86" : "gfx942";
const std::string other_architecture = is_cuda ? "sm_75" : "gfx1100";
const std::string launch_kernel = is_cuda ? "cuLaunchKernel" : "hipModuleLaunchKernel";
const std::string launch_graph = is_cuda ? "cuGraphLaunch" : "hipGraphLaunch";
constexpr int out_of_memory = 2;

Program gpu_program() {
  Program program = sample_program();
  program.code = {.target = family + ":" + architecture,
                  .library = "binary",
                  .architecture = architecture,
                  .portable = "portable"};
  int64_t blocks = 1;
  for (Step& step : program.steps) {
    std::get<Launch>(step).blocks = ++blocks;
    std::get<Launch>(step).threads = 96;
  }
  return program;
}

template <class... Texts>
auto IsMissing(const Texts&... texts) {
  return ThrowsMessage<MissingDeviceError>(AllOf(HasSubstr(texts)...));
}

class Card : public InTemporaryFolder {
 protected:
  void SetUp() override {
    InTemporaryFolder::SetUp();
    machine() = {};
    machine().cards = {architecture};
  }

  void TearDown() override {
    InTemporaryFolder::TearDown();
    EXPECT_EQ(machine().open_handles(), 0);
    EXPECT_EQ(machine().context_references, 0);
    EXPECT_EQ(fake::current_card(), -1) << "the caller's current card must be put back";
  }
};

TEST_F(Card, RunsASavedModule) {
  make_module(gpu_program()).save(folder / "m.heddle", {.strip = true});
  EXPECT_EQ(answer_of(load(folder / "m.heddle")), sample_answer());
  EXPECT_THAT(machine().launches, ElementsAre(Pair(2, 96), Pair(3, 96)));
  EXPECT_THAT(machine().images_loaded, ElementsAre("binary"));
}

TEST_F(Card, SharesCodeAndWeightsAmongThreadsAndNamesForOneDevice) {
  const Module module = make_module(gpu_program());
  const std::vector<std::string> names{"auto", "auto", family, family + ":0"};
  std::vector<std::jthread> callers;
  for (const std::string& name : names) {
    callers.emplace_back([&] {
      for (int run = 0; run < 25; ++run) EXPECT_EQ(answer_of(module, {.device = name}), sample_answer());
    });
  }
  callers.clear();
  EXPECT_EQ(machine().images_loaded.size(), 1);
  EXPECT_EQ(machine().bytes_uploaded, 16 + 100 * 16);
}

TEST_F(Card, AWarmContextAllocatesNothingAndOutlivesItsModule) {
  Context context = make_module(gpu_program()).context();
  context.run(sample_inputs());
  machine().failures[is_cuda ? "cuMemAlloc_v2" : "hipMalloc"] = out_of_memory;
  EXPECT_EQ(values_of(context.run(sample_inputs()).at("y")), sample_answer());
}

TEST_F(Card, TimesKernelsByItsOwnClockAndSkipsEmptyGrids) {
  Program program = gpu_program();
  program.steps.insert(program.steps.begin() + 1, Launch{.kernel = "absent"});
  std::vector<std::pair<double, double>> spans;
  for (const KernelTime& time : make_module(program).context().profile(sample_inputs()))
    spans.emplace_back(time.start_seconds, time.seconds);
  EXPECT_THAT(spans, ElementsAre(Pair(0, 2e-3), Pair(2e-3, 0), Pair(2e-3, 3e-3)));
}

TEST_F(Card, HoldsTimedLaunchesBackInBatchesAndOthersNever) {
  Program program = gpu_program();
  program.steps.insert(program.steps.begin(), 198, Step(program.steps[0]));
  Context context = make_module(program).context();
  EXPECT_THAT(context.profile(sample_inputs()), testing::SizeIs(200));
  EXPECT_EQ(values_of(context.run(sample_inputs()).at("y")), sample_answer());
  EXPECT_THAT(machine().launches_before_callbacks, ElementsAre(0, 128));
}

TEST_F(Card, ABundleGivesItsTimeOnlyForARightAnswer) {
  tools::BundleWriter bundle(folder / "bundle");
  const Module module = make_module(gpu_program());
  bundle.add({.name = "right"}, module, sample_inputs(), {{"y", floats(sample_answer())}});
  bundle.add({.name = "wrong"}, module, sample_inputs(), {{"y", floats(sample_answer(2))}});
  bundle.finish();
  EXPECT_THAT([&] { tools::check_bundle(folder / "bundle", {}, folder / "results.xml"); },
              FailsWith("1 of 2 checks failed"));
  EXPECT_THAT(
      read_file(folder / "results.xml"),
      AllOf(testing::ContainsRegex(R"("right" [^>]*><properties><property name="kernel_ms" value="5")"),
            testing::ContainsRegex(R"("wrong" [^>]*><failure )")));
}

TEST_F(Card, NamesTheFirstNodeThatMetABadIndexAndStaysUsable) {
  Program program = gpu_program();
  for (const char* node : {"Gather \"first\"", "Gather \"second\""}) {
    program.steps.emplace_back(Launch{.kernel = "check_index",
                                      .args = {{Space::input, 0}},
                                      .indexing_nodes = node,
                                      .blocks = 1,
                                      .threads = 1});
  }
  const Module module = make_module(program);
  EXPECT_THAT([&] { module.run({{"x", floats({7, 0, 0, 0})}}); },
              FailsWith("Gather \"first\": index 7 is out of range for an axis of size 3"));
  EXPECT_EQ(answer_of(module), sample_answer());
}

TEST_F(Card, ReportsAFailureOfEachCallAndRecovers) {
  make_module(gpu_program()).context().profile(sample_inputs());
  const std::map<std::string, int> called = machine().calls;
  ASSERT_GE(called.size(), 20);
  for (const auto& [function, count] : called) {
    const auto mentions = [name = function](const char* word) {
      return name.find(word) != std::string::npos;
    };
    if (std::ranges::any_of(std::array{"Free", "Destroy", "Unload", "Release"}, mentions)) continue;
    SCOPED_TRACE(function);
    const Module module = make_module(gpu_program());
    machine().failures[function] = out_of_memory;
    EXPECT_THAT([&] { module.context().profile(sample_inputs()); },
                FailsWith(is_cuda ? "CUDA_ERROR_OUT_OF_MEMORY" : "hipErrorOutOfMemory"));
    machine().failures.clear();
    EXPECT_EQ(answer_of(module), sample_answer());
  }
}

TEST_F(Card, LeavesNoCopyQueuedWhenALaunchFails) {
  Context context = make_module(gpu_program()).context();
  machine().failures[launch_kernel] = fake::invalid_value;
  EXPECT_THAT([&] { context.run(sample_inputs()); }, FailsWith(launch_kernel + " failed"));
  EXPECT_EQ(machine().queued_work(), 0);
}

TEST_F(Card, GivesASavedKernelMoreSharedMemoryThanTheDefault) {
  Program program = gpu_program();
  std::get<Launch>(program.steps[1]).shared_bytes = 60 << 10;
  make_module(program).save(folder / "m.heddle");
  EXPECT_EQ(answer_of(load(folder / "m.heddle")), sample_answer());
  EXPECT_THAT(machine().shared_bytes, ElementsAre(0, 60 << 10));
}

TEST_F(Card, ReplaysARepeatedPlanAsOneGraph) {
  Context context = make_module(gpu_program()).context();
  for (const float x : {1, 2, 3, 4, 5}) {
    const Arrays outputs = context.run({{"x", floats({x, 0, 0, 0})}});
    EXPECT_EQ(values_of(outputs.at("y"))[0], (x + 10) * x);
  }
  EXPECT_EQ(machine().calls[launch_kernel], 4) << "once directly, and once into the graph";
  EXPECT_EQ(machine().calls[launch_graph], 4);
}

TEST_F(Card, ReplaysForEachSetOfBuffersThatComesAgain) {
  Context context = make_module(gpu_program()).context();
  std::vector<std::pair<Array, Array>> buffers;
  for (int i = 0; i < 40; ++i)
    buffers.emplace_back(context.to_device(floats({1.F * i, 0, 0, 0})),
                         context.to_device(floats({0, 0, 0, 0})));
  const auto run = [&](int input, int output) {
    context.run({{"x", buffers[input].first}}, {{"y", buffers[output].second}});
    EXPECT_EQ(values_of(context.to_host(buffers[output].second))[0], (input + 10) * input);
  };
  const size_t uploaded = machine().bytes_uploaded;
  for (int turn = 0; turn < 18; ++turn) run(turn % 3, turn % 2);
  EXPECT_EQ(machine().calls[launch_graph], 12);
  EXPECT_EQ(machine().bytes_uploaded - uploaded, 16) << "only the weight";

  for (int turn = 0; turn < 80; ++turn) run(turn / 2, 5);
  EXPECT_LT(machine().open_handles(), 80 + 40) << "the oldest graphs are dropped";
}

TEST_F(Card, LaunchesOneByOneIfItCannotMakeAGraph) {
  const std::string prefix = is_cuda ? "cu" : "hip";
  for (const char* function :
       {is_cuda ? "StreamBeginCapture_v2" : "StreamBeginCapture", "GraphInstantiateWithFlags"}) {
    machine().failures = {{prefix + function, out_of_memory}};
    const Module module = make_module(gpu_program());
    for (int run = 0; run < 3; ++run) EXPECT_EQ(answer_of(module), sample_answer());
  }
  EXPECT_EQ(machine().calls[launch_graph], 0);
}

TEST_F(Card, RecoversFromAFailureWhileCapturingOrReplaying) {
  const Module module = make_module(gpu_program());
  answer_of(module);
  for (const std::string& function : {launch_kernel, launch_graph}) {
    machine().failures[function] = out_of_memory;
    EXPECT_THAT([&] { answer_of(module); }, FailsWith(function + " failed"));
    machine().failures.clear();
    EXPECT_EQ(answer_of(module), sample_answer());
  }
}

TEST_F(Card, RunsInOrderWithTheCallersStreamAndDoesNotWait) {
  Context context = make_module(gpu_program()).context();
  const Array x = context.to_device(floats({0, 0, 0, 0}));
  const Array y = context.to_device(x);
  const auto driver = open_device(family + ":0");
  const gpu::Owned stream(*driver, driver->create_stream());
  const Array sent = sample_inputs().at("x");
  const Array received = floats({0, 0, 0, 0});
  driver->copy_to_device(std::bit_cast<gpu::Address>(x.data()), sent.data(), sent.bytes(), stream.get());
  context.run({{"x", x}}, {{"y", y}}, static_cast<uintptr_t>(stream.get()));
  EXPECT_GE(machine().queued_work(), 3);
  driver->copy_to_host(received.data(), std::bit_cast<gpu::Address>(y.data()), y.bytes(), stream.get());
  driver->synchronize(stream.get());
  EXPECT_EQ(values_of(received), sample_answer());
}

TEST_F(Card, RefusesAnArrayOnAnotherCard) {
  machine().cards = {architecture, architecture};
  const Module module = make_module(gpu_program());
  const Array x = module.context({.device = family + ":1"}).to_device(sample_inputs().at("x"));
  EXPECT_THAT(
      [&] { module.run({{"x", x}}); },
      FailsWith("input \"x\" is on \"" + family + ":1\", but the context runs on \"" + family + ":0\""));
  EXPECT_THAT([&] { values_of(x); }, FailsWith("copy it to the host"));
}

TEST_F(Card, RunsTheBestVariantThatItCanAndElseTheCpu) {
  std::vector<Module> variants{make_module(sample_program(2))};
  for (const std::string& each :
       {other_architecture, architecture, std::string(is_cuda ? "sm_90" : "gfx90a")}) {
    Program program = gpu_program();
    program.code = {.target = family + ":" + each, .library = each, .architecture = each, .portable = each};
    variants.push_back(make_module(program));
  }
  Module(variants).save(folder / "m.heddle");
  EXPECT_EQ(answer_of(load(folder / "m.heddle")), sample_answer());
  EXPECT_THAT(machine().images_loaded, ElementsAre(architecture));
  EXPECT_EQ(answer_of(load(folder / "m.heddle"), {.device = "cpu"}), sample_answer(2));
  machine().cards.clear();
  EXPECT_EQ(answer_of(load(folder / "m.heddle")), sample_answer(2));
  EXPECT_THAT([&] { load(folder / "m.heddle").context({.device = family}); },
              IsMissing("none of the module's variants", architecture, "finds no card"));
}

TEST_F(Card, OrdersStreamsByEvents) {
  const auto driver = open_device(family + ":0");
  const gpu::Owned memory(*driver, driver->allocate(sizeof(int)));
  const gpu::Owned writer(*driver, driver->create_stream());
  const gpu::Owned reader(*driver, driver->create_stream());
  const gpu::Owned written(*driver, driver->create_event());
  const int sent = 42;
  int received = 0;
  driver->copy_to_device(memory.get(), &sent, sizeof(int), writer.get());
  driver->record(written.get(), writer.get());
  driver->wait(reader.get(), written.get());
  driver->copy_to_host(&received, memory.get(), sizeof(int), reader.get());
  driver->synchronize(reader.get());
  EXPECT_EQ(received, sent);
}

TEST_F(Card, TakesTheFirstThatSuitsTheTargetOrTheOneNamed) {
  machine().cards = {other_architecture, architecture, architecture};
  const Module module = make_module(gpu_program());
  EXPECT_EQ(module.context().device(), family + ":1");
  EXPECT_EQ(answer_of(module, {.device = family + ":2"}), sample_answer());
  EXPECT_THAT(machine().cards_used, ElementsAre(1, 2));
  EXPECT_THAT([&] { module.context({.device = family + ":0"}); },
              IsMissing("Card 0", "compile the model for " + family + ":" + other_architecture));
  EXPECT_THAT([&] { module.context({.device = family + ":3"}); },
              IsMissing("the last card is", family + ":2"));
  for (const std::string& wrong : {std::string("cpu"), family + ":", family + ":-1", family + ":1x"})
    EXPECT_THAT([&] { module.context({.device = wrong}); }, IsMissing("there is no device", wrong));
}

TEST_F(Card, IsListedWithItsTarget) {
  EXPECT_EQ(device_architecture(family), architecture);
  EXPECT_THAT(devices(), testing::Contains(testing::FieldsAre(
                             family + ":0", true, family + ":" + architecture, "Card 0, 8192 MiB")));
}

TEST_F(Card, WithNoneTheErrorsSayWhatToDo) {
  machine().cards.clear();
  const Module module = make_module(gpu_program());
  EXPECT_THAT([&] { answer_of(module); }, IsMissing("finds no card", "\"emulator\""));
  EXPECT_THAT([&] { answer_of(module, {.device = "emulator"}); }, IsMissing("comes with", "the compiler"));
  EXPECT_THAT([&] { device_architecture(family); }, IsMissing("finds no card", "name an architecture"));
  EXPECT_THAT(devices(),
              testing::Contains(testing::FieldsAre(family, false, "", HasSubstr("finds no card"))));
}

#ifdef FAMILY_IS_CUDA
TEST_F(Card, TakesPtxPastTheCubinsGeneration) {
  for (const char* card : {"sm_89", "sm_90", "sm_120"}) {
    machine().cards = {card};
    EXPECT_EQ(answer_of(make_module(gpu_program())), sample_answer());
  }
  EXPECT_THAT(machine().images_loaded, ElementsAre("binary", "portable", "portable"));
}

TEST_F(Card, TakesTheFirstCardThatIsNewEnough) {
  machine().cards = {"sm_90", "sm_100"};
  EXPECT_EQ(resolve_device("auto", "nvptx:sm_90"), "cuda:0");
  EXPECT_EQ(resolve_device("auto", "nvptx:sm_100"), "cuda:1");
}

TEST_F(Card, TriesPtxAfterARefusedCubinAndBlamesAnOldDriver) {
  constexpr int unsupported_ptx_version = 222;
  machine().failures["binary"] = fake::invalid_value;
  EXPECT_EQ(answer_of(make_module(gpu_program())), sample_answer());
  machine().failures["portable"] = unsupported_ptx_version;
  EXPECT_THAT([] { answer_of(make_module(gpu_program())); }, IsMissing("driver is older", "install a newer"));
}
#endif

}  // namespace
}  // namespace heddle::runtime
