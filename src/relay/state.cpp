#include "relay/state.h"

#include "support/containers.h"
#include "support/error.h"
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

std::string listed(const Names& names) {
  constexpr size_t most_shown = 12;
  const std::span shown = std::span(names).first(std::min(names.size(), most_shown));
  return join(shown, [](const std::string& name) { return '"' + name + '"'; }) +
         (names.size() > most_shown ? fmt::format(" and {} more", names.size() - most_shown) : "");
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

/// A constant extent may differ from the input's: a module with open shapes is compiled anew for it.
void require_feeds(const State& state, const Value& input, const Value& output) {
  if (input.dtype == output.dtype && input.shape.size() == output.shape.size()) return;
  fail(R"(state: output "{}" is {}, so it cannot feed input "{}", which is {})", state.output,
       tir::type_text(output.dtype, output.shape), state.input, tir::type_text(input.dtype, input.shape));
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
             listed(inputs));
      }
      add_state(states, input, output);
      has_match = true;
    }
    if (!has_match) fail("state: no output matches \"{}\"; the outputs are {}", from, listed(outputs));
  }
  return states;
}

void declare_state(Graph& graph, const std::map<std::string, std::string>& input_by_output) {
  const Names inputs = map_to_vector(graph.inputs, [&](ValueId input) { return graph.values[input].name; });
  const Names outputs = map_to_vector(graph.outputs, &Output::name);
  for (const State& state : match_states(input_by_output, inputs, outputs)) {
    add_state(graph.states, state.input, state.output);
    State& added = *std::ranges::find(graph.states, state.input, &State::input);
    const Value& input = graph.values[graph.inputs[*index_of(inputs, state.input)]];
    const Value& output = graph.values[graph.outputs[*index_of(outputs, state.output)].value];
    require_feeds(state, input, output);
    added.shape = input.shape;
    added.next_shape = output.shape;
  }
}

void store_state_in_place(Graph& graph) {
  for (const State& state : graph.states) {
    if (state.shape != state.next_shape || !constant_sizes(state.shape))
      fail("state that changes its shape is not supported yet");
  }
}

}  // namespace heddle::relay
