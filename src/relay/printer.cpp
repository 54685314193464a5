#include "relay/printer.h"

#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "support/dtype.h"
#include "support/error.h"
#include "tir/printer.h"
#include "tir/scalar.h"

namespace heddle::relay {
namespace {

constexpr int64_t most_elements_shown = 8;

struct AttributeText {
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const { return fmt::format("{:g}", value); }
  std::string operator()(const std::string& value) const { return '"' + value + '"'; }
  std::string operator()(const std::vector<int64_t>& values) const { return "[" + join(values) + "]"; }
};

std::string elements_text(const Array& array) {
  if (array.size() > most_elements_shown) return "";
  std::vector<std::string> elements;
  for (int64_t i = 0; i < array.size(); ++i)
    elements.push_back(to_text(tir::constant(array.dtype(), tir::read_scalar(array, i))));
  return " = [" + join(elements) + "]";
}

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph) {}

  std::string print() {
    for (const ValueId input : graph_.inputs) line("input " + declaration(input));
    for (const Node& node : graph_.nodes) print(node);
    for (const Output& output : graph_.outputs) {
      declare_if_constant(output.value);
      line(fmt::format("output \"{}\" = {}", output.name, name(output.value)));
    }
    for (const State& state : graph_.states)
      line(fmt::format(R"(state "{}" feeds "{}")", state.output, state.input));
    return "graph {\n" + body_ + "}\n";
  }

 private:
  void print(const Node& node) {
    std::vector<std::string> arguments;
    for (const ValueId input : node.inputs) {
      declare_if_constant(input);
      arguments.push_back(name(input));
    }
    for (const auto& [key, value] : node.attributes)
      arguments.push_back(key + "=" + std::visit(AttributeText(), value));
    const std::string results = join(node.outputs, [&](ValueId output) { return declaration(output); });
    if (const auto* loop = node.as<Loop>())
      arguments.push_back(to_text(loop->iteration) + " in " + to_text(loop->trips));
    if (const auto* measure = node.as<Measure>()) arguments.push_back("as " + to_text(measure->dim));
    if (const auto* require = node.as<Require>()) arguments.push_back(to_text(require->condition));
    line(fmt::format("{}{}({}){}", results.empty() ? "" : results + " = ", node.op, join(arguments),
                     node.origins.empty() ? "" : "  # " + describe(node)));
    for (const Graph& region : node.regions) {
      std::istringstream text(to_text(region));
      for (std::string inner; getline(text, inner);) line("  " + inner);
    }
  }

  void declare_if_constant(ValueId id) {
    const std::optional<Array>& constant = graph_.values[id].constant;
    if (constant && !names_.contains(id)) line("constant " + declaration(id) + elements_text(*constant));
  }

  std::string declaration(ValueId id) {
    const Value& value = graph_.values[id];
    return name(id) + ": " + tir::type_text(value.dtype, value.shape);
  }

  /// The value's own name, with its number added if that is taken.
  const std::string& name(ValueId id) {
    const auto [entry, is_new] = names_.try_emplace(id, "%" + graph_.values[id].name);
    while (is_new && !taken_.insert(entry->second).second) entry->second += fmt::format(".{}", id);
    return entry->second;
  }

  void line(const std::string& text) { body_ += "  " + text + "\n"; }

  const Graph& graph_;
  std::string body_;
  std::unordered_map<ValueId, std::string> names_;
  std::unordered_set<std::string> taken_;
};

}  // namespace

std::string to_text(const Graph& graph) { return Printer(graph).print(); }

std::string describe(const Node& node) {
  if (node.origins.empty()) return node.op;
  return join(node.origins, [](const Origin& origin) { return describe(origin); });
}

std::string describe(const Origin& origin) {
  return fmt::format("{} \"{}\"{}", origin.op, origin.name,
                     origin.module.empty() ? "" : " in " + origin.module);
}

}  // namespace heddle::relay
