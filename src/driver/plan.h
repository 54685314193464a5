#pragma once

#include "driver/arena.h"
#include "driver/evaluator.h"
#include "driver/in_place.h"
#include "driver/machine_code.h"
#include "driver/windows.h"
#include "relay/layouts.h"
#include "runtime/program.h"

namespace heddle::driver {

/// What has been decided about a graph's kernels.
struct Compiled {
  const relay::Kernels& kernels;
  const Calls& calls;
  const std::vector<CallSequence>& sequences;  ///< For each function of `calls`.
  const Windows& windows;
};

/// Everything in a program but its code: the launches of each node, the weights as the kernels want them, and
/// a place in the arena for each intermediate value. The graph gives up its constants as they are packed.
runtime::Program plan_program(relay::Graph& graph, const Compiled& compiled, const MemoryOptions& options,
                              Evaluator& evaluate);

}  // namespace heddle::driver
