#include "importer/operators.h"

#include <type_traits>

#include "driver/authoring/handles.h"
#include "importer/registry.h"
#include "importer/translator.h"
#include "relay/own_schedule.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/checked_loads.h"
#include "tir/compute.h"
#include "tir/printer.h"

namespace heddle::kernel {
namespace {

std::map<std::string, Attribute> attributes_of(importer::Call& call) {
  std::map<std::string, Attribute> attributes;
  for (const auto& entry : call.node().attributes) {
    call.ignore(entry.first);
    const auto add = [&](const auto& value) {
      if constexpr (std::is_constructible_v<Attribute, decltype(value)>) {
        attributes.emplace(entry.first, value);
      } else {
        fail("attribute {} is of a kind that a registered operator cannot take", entry.first);
      }
    };
    std::visit(add, entry.second);
  }
  return attributes;
}

void require_fit(const tir::Func& func, const std::vector<tir::Tensor>& inputs, const importer::Call& call) {
  if (!is_unscheduled_definition(func)) fail("a registered operator must give a compute definition");
  const auto types_of = [](const std::vector<tir::Buffer>& buffers) {
    return join(buffers, [](const tir::Buffer& buffer) { return type_text(buffer.dtype(), buffer.shape()); });
  };
  const auto is_alike = [](const tir::Buffer& a, const tir::Buffer& b) {
    return a.dtype() == b.dtype() && topi::simplified(a.shape()) == topi::simplified(b.shape());
  };
  if (!std::ranges::equal(func.inputs, inputs, is_alike))
    fail("its definition takes ({}), but it is given ({})", types_of(func.inputs), types_of(inputs));
  const std::vector<tir::Var> given = tir::find_dims({.inputs = inputs});
  for (const tir::Var& dim : func.dims) {
    if (!contains(given, dim))
      fail("its definition has a dimension {}, which is in no input's shape", dim->name);
  }
  for (size_t i = func.outputs.size(); i < call.output_count(); ++i) {
    if (call.has_output(i))
      fail("it has {} outputs, but its definition gives {}", call.output_count(), func.outputs.size());
  }
}

importer::Results convert(const Operator& op, importer::Call& call) {
  OperatorCall node{.attributes = attributes_of(call)};
  std::vector<tir::Tensor> inputs;
  for (size_t i = 0; i < call.input_count(); ++i) {
    const std::optional<tir::Tensor> input = call.optional_input(i);
    node.inputs.push_back(input ? std::optional(Tensor({*input})) : std::nullopt);
    if (input) inputs.push_back(*input);
  }
  const Kernel kernel = op.define(node);
  require_fit(kernel.func(), inputs, call);
  const tir::Func func = with_checked_loads(kernel.func());
  if (!op.schedule) return tir::call(func, inputs);

  // The schedule names the definition's blocks and buffers, so that stays one node, exactly as it is.
  std::vector<tir::Tensor> results = call.emit(func, inputs);
  relay::set_own_schedule(
      call.translator().graph().nodes.back(),
      [rule = op.schedule](schedule::Schedule& s, const Target& target) { apply_rule(rule, s, target); });
  return results;
}

}  // namespace

void register_operator(const std::string& domain, const std::string& type, Operator op) {
  if (type.empty() || !op.define) fail("an operator needs a type and a definition");
  importer::register_operator(importer::qualified_op(domain, type),
                              [op = std::move(op)](importer::Call& call) { return convert(op, call); });
}

void unregister_operator(const std::string& domain, const std::string& type) {
  importer::unregister_operator(importer::qualified_op(domain, type));
}

}  // namespace heddle::kernel
