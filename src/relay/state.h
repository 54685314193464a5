#pragma once

#include "relay/graph.h"

namespace heddle::relay {

/// One state, with only its two names set, for each output that a key matches. A `*` stands for the same text
/// in the output's and the input's name. Throws if a key matches nothing, or there is no such input.
std::vector<State> match_states(const std::map<std::string, std::string>& input_by_output,
                                const std::vector<std::string>& inputs,
                                const std::vector<std::string>& outputs);

/// Adds those states to the graph. Throws if an output's type can never be its input's.
void declare_state(Graph& graph, const std::map<std::string, std::string>& input_by_output);

/// Throws if the graph cannot take a state that it has produced, whatever the sizes. That is no fault in a
/// graph which is built anew for each size.
void require_states_fit(const Graph& graph);

/// Whether each element of the node's one result is an element of an input, as in an append.
bool only_moves_data(const Node& node);

/// Gives each state whose shape varies storage of its greatest shape. An output that only appends to its
/// input becomes an update, so what the state already holds is never copied.
void store_state_in_place(Graph& graph);
/// Whether the node is such an update.
bool only_appends(const Node& node);

/// Makes sure that a run which fails leaves the state as it was. After the last node that may fail, it adds a
/// check that reads each state which is overwritten rather than appended to. Nodes must keep their order.
void keep_state_until_safe(Graph& graph);

}  // namespace heddle::relay
