#include "relay/sharding/sharding.h"

#include "graphs.h"
#include "topi/normalization.h"

namespace heddle::relay {
namespace {

/// ONNX fixes the feature axis at 1, so only here can it be another.
class ShardedBatchNorm : public GraphTest {
 protected:
  void build(const tir::Shape& shape, int64_t feature_axis, int64_t variances = 4) {
    graph = {};
    const std::vector<ValueId> inputs{input("x", shape), input("scale", {4}), input("bias", {4}),
                                      input("mean", {4}), input("variance", {variances})};
    output(node("batch_normalization", inputs, [&](const Tensors& in) {
      return topi::batch_norm(in[0], in[1], in[2], in[3], in[4], 0.5, feature_axis);
    }));
  }

  static ShardingOptions annotating(const std::string& name, const std::string& sharding) {
    return {.mesh = {{"a", 2}, {"b", 2}}, .shardings = {{name, sharding}}};
  }
};

TEST_F(ShardedBatchNorm, PassesTheFeatureAxisInEveryDirection) {
  const std::vector<std::tuple<tir::Shape, int64_t, std::string>> layouts{
      {{4}, 0, R"([{"a"}])"},
      {{4, 4, 4}, 0, R"([{"a"}, {}, {}])"},
      {{4, 4, 4, 4}, 3, R"([{}, {}, {}, {"a"}])"}};
  for (const auto& [shape, axis, data] : layouts) {
    build(shape, axis);
    const std::string parameter = R"([{"a"}])";
    const std::map<std::string, std::string> expected{{"x", data},         {"scale", parameter},
                                                      {"bias", parameter}, {"mean", parameter},
                                                      {"y0", data},        {"variance", parameter}};
    for (const auto& [name, sharding] : expected)
      EXPECT_THAT(propagate_shardings(graph, annotating(name, sharding)), testing::IsSupersetOf(expected));
  }
}

TEST_F(ShardedBatchNorm, KeepsOtherAxesFromTheParametersAndExchangesNothing) {
  build({4, 4, 4}, 2);
  const ShardingOptions options = annotating("x", R"([{"b"}, {}, {"a"}])");
  EXPECT_EQ(propagate_shardings(graph, options).at("mean"), R"([{"a"}])");
  partition(graph, options);
  verify(graph);
  for (const Node& one : graph.nodes)
    EXPECT_TRUE(one.as<Collective>() == nullptr || one.as<Collective>()->assembles_output);
}

TEST_F(ShardedBatchNorm, RefusesABadFeatureAxisOrParameter) {
  EXPECT_THAT([&] { build({4, 4}, 2); }, testing::ThrowsMessage<Error>(testing::HasSubstr("axis 2")));
  EXPECT_THAT([&] { build({4, 4}, 1, 3); }, testing::ThrowsMessage<Error>(testing::HasSubstr("variance")));
}

}  // namespace
}  // namespace heddle::relay
