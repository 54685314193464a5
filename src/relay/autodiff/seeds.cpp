#include "relay/autodiff/autodiff.h"
#include "relay/builder.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::relay {

ValueId add_seed(Graph& graph, const std::string& name, ValueId value) {
  const Value like = graph.values[value];
  if (!is_float(like.dtype))
    fail("\"{}\" is {}, and only floats have derivatives", like.name, name_of(like.dtype));
  std::vector<tir::Var> measured;
  for (const Node& node : graph.nodes) {
    if (const auto* measure = node.as<Measure>()) measured.push_back(measure->dim);
  }
  // A size that depends on data is not known when the run starts, so the input has one of its own.
  tir::Shape shape = like.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!uses_any(shape[axis], measured)) continue;
    shape[axis] = tir::make_dim(fmt::format("{}.{}", name, axis), tir::Analyzer().bounds(shape[axis]));
    const std::string message = fmt::format(R"(input "{}" must have the shape of "{}")", name, like.name);
    graph.nodes.push_back({.op = "require", .action = Require{eq(shape[axis], like.shape[axis]), message}});
  }
  const ValueId input = add_input(graph, name, like.dtype, shape);
  if (shape == like.shape) return input;
  return add_node(graph, {.op = "seed", .inputs = {input}}, [&](const Tensors& inputs) {
    return Tensors{compute("seed", like.shape, [&](const tir::Indices& i) { return inputs[0](i); })};
  })[0];
}

}  // namespace heddle::relay
