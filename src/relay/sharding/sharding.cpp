#include "relay/sharding/sharding.h"

#include "support/error.h"

namespace heddle::relay {

void partition(Graph& /*graph*/, const ShardingOptions& options) {
  if (!options.mesh.empty()) fail("sharding is not supported yet");
}

void split_weights(Graph& /*graph*/) {}

}  // namespace heddle::relay
