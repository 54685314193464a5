#pragma once

#include "relay/layouts.h"

namespace heddle::driver {

/// How a node that has a definition is run.
struct Call {
  std::optional<size_t> func;         ///< None for a view: its result is its input, under another shape.
  std::optional<size_t> overwritten;  ///< The input whose storage the result takes over.
};

struct Calls {
  std::vector<tir::Func> funcs;  ///< What to generate code for.
  std::unordered_map<const relay::Node*, Call> of_node;
};

/// If `reuse_storage`, a node writes its result over an input that it is the last to need, provided that each
/// element is read only just before it is written. Its kernel then has one parameter for both, so the promise
/// that parameters do not overlap still holds.
Calls choose_calls(const relay::Graph& graph, const relay::Kernels& kernels, bool reuse_storage);

}  // namespace heddle::driver
