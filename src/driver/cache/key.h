#pragma once

#include <optional>
#include <string>

#include "heddle/heddle.h"
#include "relay/graph.h"
#include "support/target.h"

/// Digests of all that `build_program` depends on.
namespace heddle::driver {

/// Of its arguments. The graph is the imported one, so this covers external data, shapes, derivatives and
/// what registered operators define, however they came about.
std::string digest_of_request(const relay::Graph& graph, const CompileOptions& options, const Target& target);

/// Of the rest: the code of the compiler that is running, and the vendor's toolkit, which
/// may change during a compile. Nothing if one of them cannot be identified.
std::optional<std::string> digest_of_surroundings(const CompileOptions& options, const Target& target);

}  // namespace heddle::driver
