#include "relay/state.h"

#include "support/error.h"

namespace heddle::relay {

void declare_state(Graph& /*graph*/, const std::map<std::string, std::string>& input_by_output) {
  if (!input_by_output.empty()) fail("state is not supported yet");
}

void store_state_in_place(Graph& /*graph*/) {}

}  // namespace heddle::relay
