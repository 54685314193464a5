#pragma once

#include <string>
#include <vector>

#include "heddle/heddle.h"

/// Derivatives of graphs. They are graphs like any other, which keep the inputs and outputs of the original.
///
/// `wrt` holds names or globs of float inputs and weights; if it is empty, it is all the float weights. `of`
/// does the same for outputs; if it is empty, it is all the float ones. A new name that is already taken
/// gains a number: "x.grad2".
namespace heddle {

struct VjpOptions {
  std::vector<std::string> of;
  /// Keeps only some forward values for the reverse sweep, and computes the others again.
  bool recompute = false;
};

/// Reverse mode. Adds an input "<output>.cotangent" for each of `of`, and an output "<name>.grad" for each of
/// `wrt`.
Graph vjp(const Graph& graph, const std::vector<std::string>& wrt = {}, const VjpOptions& options = {});

struct JvpOptions {
  std::vector<std::string> of;
};

/// Forward mode. Adds an input "<name>.tangent" for each of `wrt`, and an output "<output>.tangent" for each
/// of `of`.
Graph jvp(const Graph& graph, const std::vector<std::string>& wrt = {}, const JvpOptions& options = {});

}  // namespace heddle
