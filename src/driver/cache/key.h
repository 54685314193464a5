#pragma once

#include <optional>
#include <string>

#include "heddle/heddle.h"
#include "relay/graph.h"
#include "support/target.h"

/// Digests of all that `build_program` depends on.
namespace heddle::driver {

/// Of its arguments. The graph is the imported one, so this covers external data, shapes, derivatives and
/// what registered operators define, however they came about. Nothing if a user's rule may be given tuned
/// choices, since only its untuned steps are known.
std::optional<std::string> digest_of_request(const relay::Graph& graph, const CompileOptions& options,
                                             const Target& target);

/// Of the rest: the code of the compiler that is running, the vendor's toolkit and the tuning records. The
/// last two may change during a compile. Nothing if one of them cannot be identified.
std::optional<std::string> digest_of_surroundings(const CompileOptions& options, const Target& target);

}  // namespace heddle::driver
