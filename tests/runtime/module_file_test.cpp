#include <sys/resource.h>

#include <csignal>

#include "runtime/sample_program.h"

namespace heddle::runtime {
namespace {

namespace fs = std::filesystem;

class SavedModule : public InTemporaryFolder {
 protected:
  void SetUp() override {
    InTemporaryFolder::SetUp();
    path = folder / "a modèle.heddle";
    original.save(path);
    bytes = read_file(path);
  }

  void damage(size_t position) const {
    std::string damaged = bytes;
    damaged.at(position) ^= 1;
    write_file(path, damaged);
  }

  size_t position_of_weights() const { return bytes.find(bytes_of(floats({10, 20, 30, 40}))); }

  Module original = make_module(sample_program());
  fs::path path;
  std::string bytes;
};

TEST_F(SavedModule, LoadsAsItWas) {
  EXPECT_TRUE(is_module_file(path));
  const Module loaded = load(path);
  EXPECT_EQ(answer_of(loaded), sample_answer());
  EXPECT_EQ(to_json(loaded.report()), to_json(original.report()));
  EXPECT_EQ(describe_type(loaded.inputs().at(0)), "f32[4]");
  EXPECT_EQ(loaded.source("asm"), "the assembly");
  EXPECT_THAT([&] { loaded.source("ptx"); }, FailsWith(R"(the kinds are "asm", "relay")"));
}

TEST_F(SavedModule, IsSavedAgainByteForByteEvenOverItself) {
  const Module loaded = load(path);
  loaded.save(path);
  EXPECT_EQ(read_file(path), bytes);
  EXPECT_EQ(answer_of(loaded), sample_answer());
}

TEST_F(SavedModule, HasAlignedWeightsOfAnySize) {
  Program program = sample_program();
  program.weights.insert(program.weights.end(),
                         {floats({}), floats({1}), floats(std::vector<float>(600'000, 2))});
  write_module_file(path, program);
  const ModuleFile file(path);
  for (size_t weight = 0; weight < file.program().weights.size(); ++weight) file.verify_weight(weight);
  for (size_t i = 0; i < program.weights.size(); ++i) {
    EXPECT_EQ(values_of(file.program().weights.at(i)), values_of(program.weights[i]));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(file.program().weights[i].data()) % 64, 0);
  }
}

TEST_F(SavedModule, RunsWithoutItsSources) {
  load(path).save(path, {.strip = true});
  EXPECT_EQ(read_file(path).find("the assembly"), std::string::npos);
  EXPECT_EQ(answer_of(load(path)), sample_answer());
  EXPECT_THAT([&] { load(path).source("asm"); }, FailsWith("stripped"));
}

TEST_F(SavedModule, ChecksWeightsWhenTheyAreFirstUsed) {
  damage(position_of_weights());
  const Module loaded = load(path);
  EXPECT_EQ(loaded.source("relay"), "the graph");
  EXPECT_THAT([&] { answer_of(loaded); }, FailsWith("is damaged"));
  EXPECT_THAT([&] { answer_of(loaded); }, FailsWith("is damaged"));
  EXPECT_THAT([&] { loaded.save(folder / "copy"); }, FailsWith("is damaged"));
}

TEST_F(SavedModule, ChecksSourcesWhenTheyAreRead) {
  damage(bytes.find("the graph"));
  EXPECT_EQ(answer_of(load(path)), sample_answer());
  EXPECT_THAT([&] { load(path).source("relay"); }, FailsWith("is damaged"));
}

TEST_F(SavedModule, RefusesADamagedHeaderManifestOrLibrary) {
  std::vector<size_t> positions{bytes.find("ELF"), bytes.rfind("cpu:test"), bytes.size() - 1};
  for (size_t in_header = 0; in_header < 40; ++in_header) positions.push_back(in_header);
  for (const size_t position : positions) {
    damage(position);
    EXPECT_THAT([&] { load(path); }, FailsWith(path.string())) << position;
  }
}

TEST_F(SavedModule, RefusesATruncatedFile) {
  for (const size_t size : {size_t{8}, size_t{40}, bytes.size() / 2, bytes.size() - 1}) {
    write_file(path, bytes.substr(0, size));
    EXPECT_THAT([&] { load(path); }, FailsWith("it is truncated")) << size;
  }
}

TEST_F(SavedModule, RefusesAnotherVersionOfTheFormat) {
  damage(8);
  EXPECT_THAT([&] { load(path); }, FailsWith("is in module format 3, but this runtime reads format 2"));
}

TEST_F(SavedModule, RefusesAPlanThatPointsNowhere) {
  Program program = sample_program();
  program.weights.clear();
  write_module_file(path, program);
  EXPECT_THAT([&] { load(path); }, FailsWith("it names a buffer that does not exist"));
}

TEST_F(SavedModule, RefusesEachKindOfStepThatIsUnsound) {
  const Location arena{Space::arena, 64};
  const Location weight{Space::weight, 0};
  const std::vector<std::pair<Step, std::string>> faults{
      {Launch{.args = {{Space::state, 0}}}, "a buffer that does not exist"},
      {Launch{.args = {{Space::spill, 0}}}, "reaches an evicted value"},
      {Launch{.dims = {1}}, "a dimension that does not exist"},
      {Copy{arena, {Space::arena, 0}, 65}, "past the end of a buffer"},
      {Copy{weight, arena, 17}, "past the end of a buffer"},
      {Copy{arena, weight, 16}, "overwrites an input or a weight"},
      {Measure{{Space::arena, 124}}, "past the end of a buffer"},
      {Measure{arena, DType::f32}, "no size or condition"},
      {Assign{1, 0}, "a dimension that does not exist"},
      {Jump{0, 4}, "a step that does not exist"},
      {Require{Size::dim(1), ""}, "a size is malformed"},
      {Exchange{.collective = {.groups = {{0, 2}}}}, "a rank that does not exist"},
      {Exchange{.collective = {.groups = {{0}, {0, 1}}}}, "a group of the wrong size"},
      {Transfer{weight, 120, 16}, "outside the arena"},
      {Transfer{weight, 0, 8}, "does not match what it copies"},
      {Transfer{{Space::spill, 60}, 0, 8}, "does not match what it copies"},
      {Await{0}, "no background transfer"},
  };
  for (const auto& [step, message] : faults) {
    Program program = sample_program();
    program.dims = {{"rank", 0, 1}};
    program.partition = {.ranks = 2};
    program.streaming = {.spill_bytes = 64};
    program.steps.push_back(step);
    write_module_file(path, program);
    EXPECT_THAT([&] { load(path); }, FailsWith(message));
  }
}

TEST_F(SavedModule, RefusesWhatIsNoModule) {
  EXPECT_THAT([&] { load(folder / "absent"); }, FailsWith("No such file or directory"));
  EXPECT_THAT([&] { load(folder); }, FailsWith("not a regular file"));
  write_file(path, "");
  EXPECT_FALSE(is_module_file(path));
  EXPECT_THAT([&] { load(path); }, FailsWith("is not a Heddle module"));
  write_file(path, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT([&] { load(path); }, FailsWith("is a Git LFS pointer"));
}

TEST_F(SavedModule, SurvivesASaveThatFailsHalfway) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{bytes.size() / 2, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THAT([&] { make_module(sample_program(2)).save(path); }, FailsWith("File too large"));
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_EQ(read_file(path), bytes);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(SavedModule, SurvivesAKillDuringASave) {
  const auto save_until_killed = [&] {
    const rlimit small{bytes.size() / 2, bytes.size() / 2};
    const Module other = make_module(sample_program(2));
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    setrlimit(RLIMIT_FSIZE, &small);
    other.save(path);
  };
  EXPECT_EXIT(save_until_killed(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(path), bytes);
}

TEST_F(SavedModule, IsWrittenThroughALinkButNeverOverAFolder) {
  fs::create_symlink(path, folder / "link");
  make_module(sample_program(2)).save(folder / "link");
  EXPECT_EQ(answer_of(load(path)), sample_answer(2));
  EXPECT_THAT([&] { original.save(folder); }, FailsWith("not a regular file"));
  EXPECT_THAT([&] { original.save(folder / "absent" / "m"); }, FailsWith("No such file or directory"));
}

TEST_F(SavedModule, MakesTheFileThatALinkWaitsFor) {
  fs::create_symlink("awaited", folder / "link");
  original.save(folder / "link");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(answer_of(load(folder / "awaited")), answer_of(original));
}

TEST_F(SavedModule, KeepsThePermissionsOfTheFileThatItReplaces) {
  const fs::perms private_to_owner = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, private_to_owner);
  original.save(path);
  EXPECT_EQ(fs::status(path).permissions(), private_to_owner);
}

}  // namespace
}  // namespace heddle::runtime
