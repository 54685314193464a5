#include "relay/verifier.h"

#include "relay/builder.h"
#include "relay/printer.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/printer.h"

namespace heddle::relay {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), is_defined_(graph.values.size()) {}

  void check() {
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) check_constant(id);
    for (const ValueId input : graph_.inputs) define(input, "the graph");
    for (const Node& node : graph_.nodes) check(node);
    for (const Output& output : graph_.outputs) use(output.value, fmt::format("output \"{}\"", output.name));
  }

 private:
  void check_constant(ValueId id) {
    const Value& value = graph_.values[id];
    if (!value.constant) return;
    is_defined_[id] = true;
    if (value.constant->dtype() != value.dtype || tir::to_shape(value.constant->shape()) != value.shape) {
      fail("constant \"{}\" is {} but holds {}", value.name, tir::type_text(value.dtype, value.shape),
           describe_type(value.constant->dtype(), value.constant->shape()));
    }
  }

  void check(const Node& node) {
    const std::string who = describe(node);
    for (const ValueId input : node.inputs) use(input, who);
    for (const ValueId output : node.outputs) define(output, who);
    for (const Graph& region : node.regions) check_region(node, region, who);
    if (!node.as<Kernel>() && !node.as<Update>()) return;
    if (!node.definition) fail("{} has no definition", who);
    check_types(node.inputs, node.definition->inputs, who);
    check_types(node.outputs, node.definition->outputs, who);
  }

  void check_region(const Node& node, const Graph& region, const std::string& who) const {
    verify(region);
    const auto type_of = [&](ValueId id) { return placeholder_for(region.values[id]); };
    const auto passed = node.inputs.begin() + (node.as<Branch>() ? 1 : 0);
    check_types({passed, node.inputs.end()}, map_to_vector(region.inputs, type_of), who);
    check_types(node.outputs,
                map_to_vector(region.outputs, [&](const Output& output) { return type_of(output.value); }),
                who);
  }

  void check_types(const std::vector<ValueId>& ids, const std::vector<tir::Buffer>& buffers,
                   const std::string& who) const {
    if (ids.size() != buffers.size())
      fail("{} has {} values where its definition has {}", who, ids.size(), buffers.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      const Value& value = graph_.values[ids[i]];
      if (value.dtype == buffers[i].dtype() && value.shape == buffers[i].shape()) continue;
      fail("{}: \"{}\" is {} where the definition has {}", who, value.name,
           tir::type_text(value.dtype, value.shape), tir::type_text(buffers[i].dtype(), buffers[i].shape()));
    }
  }

  void use(ValueId id, const std::string& who) const {
    const Value& used = value(id, who);
    if (!is_defined_[id]) fail("{} reads \"{}\" before it is defined", who, used.name);
  }

  void define(ValueId id, const std::string& who) {
    const Value& defined = value(id, who);
    if (is_defined_[id]) fail("{} defines \"{}\" a second time", who, defined.name);
    is_defined_[id] = true;
  }

  const Value& value(ValueId id, const std::string& who) const {
    if (id < 0 || id >= std::ssize(graph_.values)) fail("{} names value {}, which does not exist", who, id);
    return graph_.values[id];
  }

  const Graph& graph_;
  std::vector<bool> is_defined_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).check(); }

}  // namespace heddle::relay
