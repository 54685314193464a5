// The same rules give code for each kind of CPU. NEON code runs here under qemu-user.

#include <cstring>
#include <map>

#include "driver/pipeline.h"
#include "relay/builder.h"
#include "support/error.h"
#include "support/math.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "topi/convolution.h"
#include "topi/elementwise.h"
#include "topi/matmul.h"
#include "topi/movement.h"
#include "topi/normalization.h"
#include "topi/pooling.h"

namespace heddle::driver {
namespace {

using relay::Tensors;
using relay::ValueId;
using runtime::Location;
using runtime::Space;
using testing::ContainsRegex;
using testing::HasSubstr;

/// A small network with each kind of loop nest, at sizes that leave ragged edges.
class InstructionSets : public InTemporaryFolder {
 protected:
  InstructionSets() {
    const topi::Window same(2, {3, 1, 1, 1, 1});
    ValueId x = add_input(graph, "x", DType::f32, {1, 3, 9, 14});
    values[x] = random_array({1, 3, 9, 14}, 1);
    const auto conv = [&](int64_t filters, int64_t channels, int64_t groups) {
      const ValueId weights = constant({filters, channels, 3, 3}, 0.3 / std::sqrt(channels));
      x = node({x, weights}, [&](const Tensors& in) { return topi::conv(in[0], in[1], {}, same, groups); });
    };
    conv(18, 3, 1);
    conv(22, 18, 1);
    conv(22, 2, 11);
    conv(22, 1, 22);
    x = node({x}, [&](const Tensors& in) { return topi::max_pool(in[0], same, topi::Rounding::floor); });
    graph.outputs.push_back({"image", x});
    x = node({x}, [](const Tensors& in) { return topi::flatten(in[0], 2); });
    x = node({x, constant({126, 37}, 0.1)}, [](const Tensors& in) { return topi::matmul(in[0], in[1]); });
    x = node({x}, [](const Tensors& in) { return topi::standardize(in[0], {1}, 1e-3).result; });
    graph.outputs.push_back(
        {"scores", node({x}, [](const Tensors& in) { return topi::softmax(in[0], {1}); })});
  }

  runtime::Program compile(const std::string& target) const {
    CompileOptions options;
    options.target = target;
    return build_program(graph, options);
  }

  std::vector<Array> run_under_qemu(const runtime::Program& program) const {
    std::string memory(program.arena_bytes, '\0');
    std::map<Location, size_t> places;
    const auto place = [&](Space space, size_t index, const Array& array) {
      memory.resize(round_up(std::ssize(memory), buffer_alignment));
      places[{space, static_cast<int64_t>(index)}] = memory.size();
      memory.append(static_cast<const char*>(array.data()), array.bytes());
    };
    place(Space::input, 0, values.at(graph.inputs[0]));
    for (size_t i = 0; i < program.weights.size(); ++i) place(Space::weight, i, program.weights[i]);
    std::vector<Array> outputs;
    for (const Array& model : expected()) {
      place(Space::output, outputs.size(), random_array(model.shape(), 1));
      outputs.emplace_back(DType::f32, model.shape());
    }

    std::string launches;
    for (const runtime::Step& step : program.steps) {
      const auto& launch = std::get<runtime::Launch>(step);
      const auto address = [&](const Location& at) {
        return fmt::format("memory + {}", at.space == Space::arena ? at.position : places.at(at));
      };
      launches += fmt::format("LAUNCH({}, {})\n", launch.kernel, join(launch.args, address));
    }
    write_file(folder / "launches.inc", launches);
    write_file(folder / "kernels.so", program.code.library);
    write_file(folder / "before", memory);
    const std::string command = fmt::format(
        "cd '{0}' && {1} --target=aarch64-linux-gnu -nostdlib -fuse-ld=lld -I. -DMEMORY_BYTES={2} '{3}' "
        "./kernels.so {4}/lib/libc.so.6 {4}/lib/libm.so.6 && {5} -L {4} ./a.out <before >after",
        folder.string(), HEDDLE_CLANG, memory.size(), HEDDLE_AARCH64_HARNESS, HEDDLE_AARCH64_ROOT,
        HEDDLE_QEMU);
    // NOLINTNEXTLINE(bugprone-command-processor)
    if (std::system(command.c_str()) != 0) fail("this failed: {}", command);
    memory = read_file(folder / "after");
    for (int64_t i = 0; i < std::ssize(outputs); ++i)
      std::memcpy(outputs[i].data(), &memory.at(places.at({Space::output, i})), outputs[i].bytes());
    return outputs;
  }

  /// By the interpreter, from the unscheduled definitions.
  std::vector<Array> expected() const {
    for (const relay::Node& one : graph.nodes) {
      if (!values.contains(one.outputs[0])) {
        values[one.outputs[0]] = interpret(
            *one.definition, map_to_vector(one.inputs, [&](ValueId id) { return values.at(id); }))[0];
      }
    }
    return map_to_vector(graph.outputs, [&](const relay::Output& output) { return values.at(output.value); });
  }

 private:
  Array random_array(const std::vector<int64_t>& shape, double scale) const {
    const Array array(DType::f32, shape);
    for (float& element : array.elements<float>())
      element = static_cast<float>(std::normal_distribution(0.0, scale)(random));
    return array;
  }
  ValueId constant(const std::vector<int64_t>& shape, double scale) {
    const Array array = random_array(shape, scale);
    const ValueId id = add_constant(graph, "w", array);
    values[id] = array;
    return id;
  }
  ValueId node(const std::vector<ValueId>& inputs, const std::function<tir::Tensor(const Tensors&)>& define) {
    return add_node(graph, {.op = "layer", .inputs = inputs},
                    [&](const Tensors& in) { return Tensors{define(in)}; })[0];
  }

  relay::Graph graph;
  mutable std::map<ValueId, Array> values;
  mutable std::mt19937 random{5};
};

TEST_F(InstructionSets, NeonCodeGivesTheInterpretersResults) {
  if (!std::filesystem::exists(HEDDLE_QEMU) || !std::filesystem::exists(HEDDLE_AARCH64_ROOT))
    GTEST_SKIP() << "install qemu-user and libc6-arm64-cross";
  const runtime::Program program = compile("cpu:neoverse-n1");
  EXPECT_THAT(program.sources.at("asm"), ContainsRegex("fmla\tv[0-9]+.4s"));
  EXPECT_THAT(program.sources.at("tir"), HasSubstr("winograd"));
  EXPECT_EQ(tir::difference(run_under_qemu(program), expected(), 1e-5), "");
}

TEST_F(InstructionSets, X86CodeUsesTheWidestVectorsThatItMay) {
  const std::string avx2 = compile("cpu:x86-64-v3").sources.at("asm");
  EXPECT_THAT(avx2, ContainsRegex("vfmadd231ps\t%ymm"));
  EXPECT_THAT(avx2, testing::Not(HasSubstr("%zmm")));
  EXPECT_THAT(compile("cpu:x86-64-v4").sources.at("asm"), ContainsRegex("vfmadd231ps\t%zmm"));
}

}  // namespace
}  // namespace heddle::driver
