#pragma once

#include "importer/model.h"
#include "support/error.h"

namespace heddle::importer {

/// Runs `action`. An Error from it gets `where` in front of its message.
template <class Action>
auto with_context(const std::string& where, const Action& action) {
  try {
    return action();
  } catch (const OpenSize& open) {
    throw OpenSize(where + ": " + open.what(), open.name, open.input);
  } catch (const Error& error) {
    fail("{}: {}", where, error.what());
  }
}

}  // namespace heddle::importer
