#include "relay/state.h"

#include <unordered_set>

#include "support/containers.h"
#include "support/error.h"
#include "support/listing.h"
#include "tir/analyzer.h"
#include "tir/printer.h"

namespace heddle::relay {
namespace {

using Names = std::vector<std::string>;

/// What each `*` of the pattern stands for, if the name fits it.
std::optional<Names> match(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional(Names()) : std::nullopt;
  if (!name.starts_with(pattern.substr(0, star))) return std::nullopt;
  for (size_t end = star; end <= name.size(); ++end) {
    if (const auto rest = match(pattern.substr(star + 1), name.substr(end)))
      return concatenate({std::string(name.substr(star, end - star))}, *rest);
  }
  return std::nullopt;
}

std::string fill_in(const std::string& pattern, const Names& parts) {
  std::string name;
  auto part = parts.begin();
  for (const char letter : pattern) name += letter == '*' ? *part++ : std::string(1, letter);
  return name;
}

void add_state(std::vector<State>& states, const std::string& input, const std::string& output) {
  for (const State& other : states) {
    if (other.input == input && other.output == output) return;
    if (other.input == input)
      fail(R"(state: outputs "{}" and "{}" both feed input "{}")", other.output, output, input);
    if (other.output == output)
      fail(R"(state: output "{}" feeds both "{}" and "{}")", output, other.input, input);
  }
  states.push_back({.input = input, .output = output});
}

[[noreturn]] void refuse_feeding(const State& state, DType input, DType output,
                                 std::string_view advice = "") {
  fail(R"(state: output "{}" is {}, so it cannot feed input "{}", which is {}{})", state.output,
       tir::type_text(output, state.next_shape), state.input, tir::type_text(input, state.shape), advice);
}

ValueId input_named(const Graph& graph, const std::string& name) {
  return *std::ranges::find(graph.inputs, name, [&](ValueId id) { return graph.values[id].name; });
}

/// The first run would take the state's length from that input, and so start with rows of zeros.
void require_own_length(const Graph& graph, const State& state, size_t axis) {
  const tir::Expr& length = state.shape[axis];
  if (length.as_int() || simplify(state.next_shape[axis] - length * 2).as_int() != 0) return;
  for (const ValueId id : graph.inputs) {
    const Value& input = graph.values[id];
    if (contains(map_to_vector(graph.states, &State::input), input.name) || !contains(input.shape, length))
      continue;
    fail(R"(state: "{}" grows along axis {}, but shares that dimension's name with input "{}"; )"
         "give the two different names with shapes or --shape",
         state.input, axis, input.name);
  }
}

bool may_fail(const Node& node) {
  return node.as<Require>() || node.as<Measure>() || checks_indices(node) ||
         std::ranges::any_of(node.regions,
                             [](const Graph& region) { return std::ranges::any_of(region.nodes, may_fail); });
}

}  // namespace

std::vector<State> match_states(const std::map<std::string, std::string>& input_by_output,
                                const Names& inputs, const Names& outputs) {
  constexpr int most_stars = 4;
  std::vector<State> states;
  for (const auto& [from, to] : input_by_output) {
    const auto stars = std::ranges::count(from, '*');
    if (stars != std::ranges::count(to, '*') || stars > most_stars)
      fail(R"(state: "{}" and "{}" must have equally many *, and at most {})", from, to, most_stars);
    bool has_match = false;
    for (const std::string& output : outputs) {
      const std::optional<Names> parts = match(from, output);
      if (!parts) continue;
      const std::string input = fill_in(to, *parts);
      if (!contains(inputs, input)) {
        fail(R"(state: there is no input "{}" for output "{}" to feed; the inputs are {})", input, output,
             list_names(inputs));
      }
      add_state(states, input, output);
      has_match = true;
    }
    if (!has_match) fail("state: no output matches \"{}\"; the outputs are {}", from, list_names(outputs));
  }
  return states;
}

void declare_state(Graph& graph, const std::map<std::string, std::string>& input_by_output) {
  const Names inputs = map_to_vector(graph.inputs, [&](ValueId input) { return graph.values[input].name; });
  const Names outputs = map_to_vector(graph.outputs, &Output::name);
  for (const State& state : match_states(input_by_output, inputs, outputs)) {
    add_state(graph.states, state.input, state.output);
    State& added = *std::ranges::find(graph.states, state.input, &State::input);
    const Value& input = graph.values[input_named(graph, state.input)];
    const Value& output = graph.values[graph.outputs[*index_of(outputs, state.output)].value];
    added.shape = input.shape;
    added.next_shape = output.shape;
    if (input.dtype != output.dtype || input.shape.size() != output.shape.size())
      refuse_feeding(added, input.dtype, output.dtype);
  }
}

void require_states_fit(const Graph& graph) {
  const tir::Analyzer known;
  for (const State& state : graph.states) {
    for (size_t axis = 0; axis < state.shape.size(); ++axis) {
      require_own_length(graph, state, axis);
      const tir::Interval taken = known.bounds(state.shape[axis]);
      const tir::Interval given = known.bounds(state.next_shape[axis]);
      if (given.min <= taken.max && taken.min <= given.max) continue;
      const DType dtype = graph.values[input_named(graph, state.input)].dtype;
      refuse_feeding(state, dtype, dtype, fmt::format("; axis {} needs a range that holds both", axis));
    }
  }
}

void keep_state_until_safe(Graph& graph) {
  const auto safe = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), may_fail).base();
  if (std::all_of(graph.nodes.begin(), safe, [](const Node& node) { return node.as<Require>(); })) return;
  std::unordered_set<ValueId> appended;
  for (const Node& node : graph.nodes) {
    if (only_appends(node)) appended.insert(node.inputs.back());
  }
  Node check{.op = "keep_state", .action = Require{tir::boolean(true), ""}};
  for (const State& state : graph.states) {
    const ValueId input = input_named(graph, state.input);
    if (!appended.contains(input) && !contains(graph.values[input].shape, tir::Expr(0)))
      check.inputs.push_back(input);
  }
  if (!check.inputs.empty()) graph.nodes.insert(safe, std::move(check));
}

}  // namespace heddle::relay
