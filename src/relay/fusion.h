#pragma once

#include "relay/graph.h"

namespace heddle::relay {

/// Merges nodes that should run as one kernel, judging by their loop nests alone:
///  - a matmul, convolution or pooling takes the elementwise nodes that follow it, through reshapes and
///  transposes;
///  - an elementwise node joins its users, if they are all in one kernel;
///  - reductions along the same rows share a kernel with the nodes between them;
///  - a view, which only picks elements, is repeated in each kernel that reads it.
void fuse(Graph& graph);

/// A node with an attribute of this name keeps a kernel to itself.
inline constexpr const char* runs_alone = "runs_alone";

}  // namespace heddle::relay
