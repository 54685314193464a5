// Compiled derivatives of procedures against finite differences. The emulator also looks for races.

#include "heddle/kernel.h"
#include "support/property.h"
#include "tir/finite_differences.h"
#include "tir/parser.h"

namespace heddle::tir {
namespace {

class KernelAutodiff : public testing::TestWithParam<std::string> {
 protected:
  static std::string disagreement_on_target(const std::string& text) {
    const Func func = parse_func(text);
    return disagreement(func, float_positions(func.inputs), run);
  }

 private:
  static std::vector<Array> run(const Func& func, const std::vector<Array>& inputs) {
    Arrays named;
    for (size_t i = 0; i < inputs.size(); ++i) named[func.inputs[i].name()] = inputs[i];
    const Arrays outputs =
        kernel::build(kernel::parse(to_text(func)), {.target = GetParam()})
            .run(named, {.device = GetParam() == "cpu" ? "cpu" : "emulator", .threads = 2});
    return map_to_vector(func.outputs, [&](const Buffer& output) { return outputs.at(output.name()); });
  }
};

TEST_P(KernelAutodiff, Samples) {
  for (const auto& [name, text] : sample_procedures) EXPECT_EQ(disagreement_on_target(text), "") << name;
}

TEST_P(KernelAutodiff, RandomProcedures) {
  check_property(GetParam() == "cpu" ? 10 : 2, [] {
    RC_ASSERT(disagreement_on_target(
                  RandomProcedure(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<unsigned>())))
                      .text()) == "");
  });
}

INSTANTIATE_TEST_SUITE_P(Targets, KernelAutodiff,
                         testing::Values("cpu", "cuda:sm_90", "nvptx:sm_90", "rocm:gfx942"));

}  // namespace
}  // namespace heddle::tir
