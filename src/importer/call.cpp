#include "importer/call.h"

#include <cctype>

#include "importer/limits.h"
#include "importer/sizes.h"
#include "importer/translator.h"
#include "relay/builder.h"
#include "relay/wide.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/integer_form.h"
#include "tir/printer.h"
#include "topi/creation.h"
#include "topi/elementwise.h"
#include "topi/functions.h"

namespace heddle::importer {
namespace {

constexpr int64_t most_known_elements = 64;

/// "ReduceMean" gives "reduce_mean".
std::string snake_case(const std::string& op) {
  if (op == "MatMul") return "matmul";
  std::string name;
  for (size_t i = 0; i < op.size(); ++i) {
    const bool starts_word = i > 0 && std::isupper(op[i]) != 0 && std::islower(op[i - 1]) != 0;
    if (starts_word) name += '_';
    name += static_cast<char>(std::tolower(op[i]));
  }
  return name;
}

std::map<std::string, relay::Attribute> printable_attributes(const FileNode& node) {
  std::map<std::string, relay::Attribute> attributes;
  for (const auto& entry : node.attributes) {
    std::visit(
        [&](const auto& value) {
          if constexpr (std::is_constructible_v<relay::Attribute, decltype(value)>)
            attributes.emplace(entry.first, value);
        },
        entry.second);
  }
  return attributes;
}

}  // namespace

Call::Call(Translator& translator, const FileNode& node)
    : translator_(translator),
      node_(node),
      is_read_(node.inputs.size()),
      first_new_value_(static_cast<relay::ValueId>(translator.graph().values.size())) {
  for (const std::string& name : node.inputs) {
    Operand& operand = operands_.emplace_back(name.empty() ? Operand() : translator.operand(name));
    // With a placeholder for each position, the inputs of the new nodes keep this order.
    if (auto* tensor = std::get_if<Tensor>(&operand))
      *tensor = translator.placeholder(translator.value_of(*tensor));
  }
}

Operand Call::operand(size_t i) {
  if (!has_input(i)) fail("input {} is missing", i);
  is_read_[i] = true;
  return operands_[i];
}

Tensor Call::input(size_t i) {
  const Operand given = operand(i);
  return tensor_in(given, '"' + node_.inputs[i] + '"');
}

std::optional<Tensor> Call::optional_input(size_t i) {
  return has_input(i) ? std::optional(input(i)) : std::nullopt;
}

std::vector<Tensor> Call::inputs() {
  std::vector<Tensor> all = {input(0)};
  while (all.size() < node_.inputs.size()) all.push_back(input(all.size()));
  return all;
}

std::vector<Expr> Call::elements(size_t i) { return translator_.known_values().elements(value_of(input(i))); }

std::optional<std::vector<Expr>> Call::known_elements(const Tensor& tensor) {
  if (element_count(tensor.shape()).as_int().value_or(INT64_MAX) > most_known_elements) return std::nullopt;
  return translator_.known_values().find(value_of(tensor));
}

Expr Call::scalar(size_t i) {
  topi::only_element(input(i));
  return elements(i)[0];
}

Shape Call::extents(size_t i) {
  topi::require_integer(input(i));
  return translator_.data_sizes().extents(*this, value_of(input(i)));
}

Shape Call::extents(size_t i, const Expr& most) {
  const int64_t bound = tir::upper_bound(most);
  return map_to_vector(positions(i), [&](const Expr& size) {
    if (size.as_int()) return size;
    require(0 <= size && size <= most,
            fmt::format("{} must lie between 0 and {}", to_text(size), to_text(most)));
    return simplify(topi::clamp(size, 0, bound));
  });
}

Shape Call::positions(size_t i) {
  topi::require_integer(input(i));
  return translator_.data_sizes().positions(*this, value_of(input(i)));
}

Expr Call::extent_of_axis(int axis, const Expr& formula) {
  if (Expr extent = tir::integer_form(formula); is_size_formula(extent)) return extent;
  const relay::ValueId value = value_of(topi::full({}, formula));
  translator_.graph().values[value].name = name_of_axis(node_.outputs.at(0), axis);
  return translator_.data_sizes().extents(*this, value)[0];
}

Ints Call::ints(size_t i) {
  topi::require_integer(input(i));
  return map_to_vector(elements(i),
                       [](const Expr& element) { return cast(DType::i64, element).int_value(); });
}

Floats Call::floats(size_t i) {
  return map_to_vector(elements(i), [&](const Expr& element) {
    if (element->op != tir::Op::constant) fail("\"{}\" depends on a dimension that is open", node_.inputs[i]);
    return cast(DType::f64, element)->value.real;
  });
}

bool Call::flag(const std::string& name, bool absent) {
  const int64_t value = integer(name, absent ? 1 : 0);
  if (value != 0 && value != 1) fail("attribute {} must be 0 or 1, not {}", name, value);
  return value == 1;
}

std::optional<Ints> Call::attribute_or_input(const std::string& name, size_t i, int opset_of_input) {
  if (opset() < opset_of_input) return find<Ints>(name);
  return has_input(i) ? std::optional(ints(i)) : std::nullopt;
}

const FileAttribute* Call::attribute(const std::string& name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  understood_.insert(name);
  return &found->second;
}

size_t Call::choose(const std::string& name, const std::vector<std::string_view>& words) {
  const std::optional<std::string> word = find<std::string>(name);
  if (!word) return 0;
  if (const auto position = index_of(words, *word)) return *position;
  fail("attribute {} is \"{}\", which is not one of: {}", name, *word, join(words));
}

void Call::refuse_type(const std::string& name) { fail("attribute {} has the wrong type", name); }
void Call::refuse_absence(const std::string& name) { fail("attribute {} is missing", name); }

void Call::require_all_understood() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!understood_.contains(name)) fail("attribute {} is not understood at opset {}", name, opset());
  }
  for (size_t i = 0; i < node_.inputs.size(); ++i) {
    if (has_input(i) && !is_read_[i])
      fail("input {} (\"{}\") is not understood at opset {}", i, node_.inputs[i], opset());
  }
}

Tensor Call::emit(const std::string& op, const Tensor& tensor) {
  if (!tensor->definition) return tensor;
  const relay::ValueId value = add_value({.op = op}, tensor);
  translator_.graph().values[value].name = display_name(node_) + "/" + op;
  return translator_.placeholder(value);
}

std::vector<Tensor> Call::emit(const tir::Func& procedure, const std::vector<Tensor>& inputs) {
  for (const Tensor& result : procedure.outputs) require_within_limits("the result", result);
  tir::Func func = procedure;
  func.dims = find_dims(func);
  relay::Node node{.op = func.name,
                   .inputs = map_to_vector(inputs, [&](const Tensor& input) { return value_of(input); }),
                   .definition = std::make_shared<const tir::Func>(std::move(func)),
                   .origins = {origin()}};
  return map_to_vector(add_node(translator_.graph(), std::move(node)), [&](relay::ValueId result) {
    translator_.graph().values[result].name = display_name(node_) + "/" + procedure.name;
    return translator_.placeholder(result);
  });
}

Expr Call::measure(const Tensor& count, const Expr& most) {
  topi::require_integer(count);
  topi::only_element(count);
  const int64_t bound = tir::upper_bound(most);
  if (bound <= 0) return 0;
  const Tensor size = emit("cast", topi::cast(DType::i64, count));
  const auto known = known_elements(size);
  if (known && tir::Analyzer().can_prove(0 <= known->front() && known->front() <= bound))
    return known->front();
  return measure_within(size, {0, bound});
}

tir::Var Call::measure_within(const Tensor& size, tir::Interval range) {
  const tir::Var dim = translator_.new_dim(snake_case(node_.op) + "_size", range);
  const relay::ValueId value = value_of(size);
  translator_.graph().nodes.push_back(
      {.op = "measure", .inputs = {value}, .origins = {origin()}, .action = relay::Measure{dim}});
  return dim;
}

void Call::require(const Expr& condition, const std::string& message) {
  const Expr simplified = simplify(condition);
  if (simplified.as_int() == 0) throw Error(message);
  if (simplified.as_int()) return;
  translator_.graph().nodes.push_back(
      {.op = "require",
       .origins = {origin()},
       .action = relay::Require{simplified, describe(node_) + ": " + message}});
}

Tensor Call::constant(Array contents) {
  return translator_.placeholder(
      relay::add_constant(translator_.graph(), display_name(node_), std::move(contents)));
}

Tensor Call::combine(const Tensors& parts, const std::function<Tensor(const Tensors&)>& combine) {
  return combine(relay::narrow_down(
      parts, [&](const Tensors& run) { return emit(snake_case(node_.op), combine(run)); }));
}

relay::Origin Call::origin() const {
  return {.op = node_.op, .name = display_name(node_), .module = node_.module};
}

relay::ValueId Call::value_of(const Tensor& tensor) {
  return translator_.value_of(emit(tensor.name(), tensor));
}

relay::ValueId Call::add_value(relay::Node node, const Tensor& tensor) {
  require_within_limits("the result", tensor);
  relay::Graph& graph = translator_.graph();
  // With no elements there is nothing to compute, and no later step meets an empty loop nest.
  if (const auto sizes = constant_sizes(tensor.shape()); sizes && topi::is_empty(tensor.shape()))
    return relay::add_constant(graph, node.op, Array(tensor.dtype(), *sizes));
  const Tensors sources = translator_.placeholders_behind(tensor);
  node.inputs = map_to_vector(sources, [&](const Tensor& source) { return translator_.value_of(source); });
  node.origins = {origin()};
  define_node(node, sources, {tensor});
  return add_node(graph, std::move(node))[0];
}

Results Call::results(const Operands& operands) {
  Results tensors(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&operands[i])) {
      tensors[i] = *tensor;
    } else if (has_output(i)) {
      translator_.bind(node_.outputs[i], operands[i]);
    }
  }
  return tensors;
}

void Call::finish(const Results& results) {
  require_all_understood();
  relay::Node node{.op = snake_case(node_.op), .attributes = printable_attributes(node_)};
  node.attributes.merge(annotations_);
  for (size_t i = 0; i < output_count(); ++i) {
    if (!has_output(i)) continue;
    if (i >= results.size()) fail("output {} (\"{}\") is not supported", i, node_.outputs[i]);
    if (results[i] == Tensor()) continue;
    const bool is_ready = !results[i]->definition && translator_.value_of(results[i]) >= first_new_value_;
    const relay::ValueId value = is_ready ? translator_.value_of(results[i]) : add_value(node, results[i]);
    translator_.graph().values[value].name = node_.outputs[i];
    translator_.bind(node_.outputs[i], value);
  }
}

}  // namespace heddle::importer
